# What find_package(tdl) reads: the executable tdl::tdl, and the function tdl_add_library.
if(CMAKE_VERSION VERSION_LESS 3.21)
  set(tdl_FOUND FALSE)
  set(tdl_NOT_FOUND_MESSAGE "tdl needs CMake 3.21 or later")
  return()
endif()
include("${CMAKE_CURRENT_LIST_DIR}/tdl-targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/tdl-add-library.cmake")
