tdl_component(frontend USES tdl_ir TESTS_USE tdl_interpreter)
target_link_libraries(tdl_frontend PRIVATE tdl_grammar)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/stdlib/*.tdl)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/generated/standard_library.cpp)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -D FOLDER=${PROJECT_SOURCE_DIR}/stdlib -D OUTPUT=${embedded}
          -P ${PROJECT_SOURCE_DIR}/cmake/embed_standard_library.cmake
  DEPENDS ${library_sources} ${PROJECT_SOURCE_DIR}/cmake/embed_standard_library.cmake)
target_sources(tdl_frontend PRIVATE ${embedded})
