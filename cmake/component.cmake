# -ffp-contract=off keeps the interpreter's arithmetic the same on every machine.
set(TDL_COMPILE_OPTIONS -Wall -Wextra -Werror -Wno-missing-field-initializers -ffp-contract=off
    -fno-semantic-interposition)

# Makes the current folder's sources the library tdl_NAME. Its unit tests, in tests/unit/NAME, link with
# nothing but that library and what it USES, so a dependency that points the wrong way fails to link.
function(tdl_component name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;TESTS_USE")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp *.c)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(tdl_${name} STATIC ${sources})
  target_include_directories(tdl_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_compile_options(tdl_${name} PRIVATE ${TDL_COMPILE_OPTIONS})
  target_link_libraries(tdl_${name} PUBLIC ${arg_USES})

  file(GLOB tests CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/unit/${name}/*.cpp)
  if(tests AND BUILD_TESTING)
    add_executable(${name}_test ${tests})
    target_compile_options(${name}_test PRIVATE ${TDL_COMPILE_OPTIONS} -O0)
    target_link_libraries(${name}_test PRIVATE tdl_${name} ${arg_TESTS_USE} GTest::gtest_main)
    add_test(NAME unit/${name} COMMAND ${name}_test WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  endif()
endfunction()
