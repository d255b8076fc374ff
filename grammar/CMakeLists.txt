find_program(ANTLR_TOOL antlr4 REQUIRED)
find_package(antlr4-runtime REQUIRED)

# Generated code and the runtime must be of one generation: 4.10 changed the serialised automaton.
execute_process(COMMAND ${ANTLR_TOOL} OUTPUT_VARIABLE banner)
string(REGEX MATCH "[0-9]+\\.[0-9]+" tool_version "${banner}")
string(REGEX MATCH "[0-9]+\\.[0-9]+" runtime_version "${antlr4-runtime_VERSION}")
if(NOT tool_version VERSION_EQUAL runtime_version
   AND (tool_version VERSION_GREATER 4.9 OR runtime_version VERSION_GREATER 4.9))
  message(FATAL_ERROR "The ANTLR tool (${tool_version}) does not match its C++ runtime (${runtime_version}). "
                      "Install a pair of one version, such as conda-forge's antlr and antlr-cpp-runtime.")
endif()

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/TdlLexer.cpp ${generated}/TdlLexer.h ${generated}/TdlParser.cpp ${generated}/TdlParser.h
  COMMAND ${ANTLR_TOOL} -Dlanguage=Cpp -encoding UTF-8 -Werror -Xexact-output-dir -no-listener
          -package tdl_grammar -o ${generated} Tdl.g4
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  DEPENDS Tdl.g4)

add_library(tdl_grammar STATIC ${generated}/TdlLexer.cpp ${generated}/TdlParser.cpp)
target_compile_options(tdl_grammar PRIVATE -fno-char8_t -w)
target_include_directories(tdl_grammar SYSTEM PUBLIC ${generated} ${ANTLR4_INCLUDE_DIR})
target_link_libraries(tdl_grammar PUBLIC antlr4_static)
