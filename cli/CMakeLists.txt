set(Boost_USE_STATIC_LIBS ON)
find_package(Boost REQUIRED COMPONENTS program_options)
find_package(PkgConfig REQUIRED)
pkg_check_modules(libedit REQUIRED IMPORTED_TARGET libedit)

tdl_component(cli USES tdl_driver Boost::program_options PkgConfig::libedit)
set_source_files_properties(command_line.cpp PROPERTIES COMPILE_DEFINITIONS
  "TDL_VERSION=\"${PROJECT_VERSION}\";TDL_LLVM_VERSION=\"${LLVM_PACKAGE_VERSION}\"")

add_executable(tdl main.cpp)
target_compile_options(tdl PRIVATE ${TDL_COMPILE_OPTIONS})
target_link_libraries(tdl PRIVATE tdl_cli)
set_target_properties(tdl PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
if(BUILD_TESTING)
  add_dependencies(cli_test tdl)
endif()
