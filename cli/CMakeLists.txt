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

# The passes make and free small nodes by the million, and take half the time with jemalloc. It serves only `new`:
# its `malloc` would promise a tensor more memory than there is.
find_library(JEMALLOC_LIBRARY libjemalloc_pic.a)
if(JEMALLOC_LIBRARY AND NOT CMAKE_BUILD_TYPE STREQUAL Sanitize)
  add_custom_command(
    OUTPUT operator_new.o
    COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -u _Znwm -Wl,--force-group-allocation ${JEMALLOC_LIBRARY} -o operator_new.o
    COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=_Zn[wa]* --keep-global-symbol=_Zd[la]* operator_new.o
    VERBATIM)
  target_sources(tdl PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/operator_new.o)
endif()

if(BUILD_TESTING)
  add_dependencies(cli_test tdl)
endif()
