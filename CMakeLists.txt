cmake_minimum_required(VERSION 3.25)
project(tdl VERSION 0.1.0 LANGUAGES C CXX)

include(cmake/settings.cmake)
include(cmake/component.cmake)

add_subdirectory(base)
add_subdirectory(ir)

add_subdirectory(runtime)

add_subdirectory(grammar)
add_subdirectory(frontend)

add_subdirectory(autodiff)

add_subdirectory(backend)

add_subdirectory(driver)
add_subdirectory(cli)
if(BUILD_TESTING)
  add_subdirectory(tests)
endif()

include(cmake/install.cmake)
