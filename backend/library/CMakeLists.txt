tdl_component(library USES tdl_loops tdl_runtime tdl_target)

set(effect_components tdl_runtime tdl_base)
if(CMAKE_BUILD_TYPE STREQUAL Sanitize)
  # An emitted library cannot count on the sanitizers' runtime, so it gets a copy that is built without them.
  file(GLOB_RECURSE plain_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/runtime/*.cpp ${PROJECT_SOURCE_DIR}/base/*.cpp)
  add_library(tdl_plain_runtime STATIC ${plain_sources})
  target_compile_options(tdl_plain_runtime PRIVATE -fno-sanitize=all)
  target_link_libraries(tdl_plain_runtime PRIVATE tdl_runtime)
  set(effect_components tdl_plain_runtime tdl_runtime)
endif()
list(TRANSFORM effect_components REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE effect_archives)

# The part of the runtime that performs effects, as one object for the libraries that print, save or plot.
add_custom_command(
  OUTPUT effects.o
  COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -u tdl_effect_perform ${effect_archives} -o effects.o
  DEPENDS ${effect_components}
  VERBATIM)
add_custom_target(tdl_effects_object DEPENDS effects.o)
add_dependencies(tdl_library tdl_effects_object)

# What that object needs, by versioned names, which exist wherever tdl itself runs.
set(effect_libraries "")
foreach(name fmt zip z csv stdc++)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=lib${name}.so OUTPUT_VARIABLE path
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  file(REAL_PATH ${path} path)
  if(path MATCHES "lib[^/]*\\.so\\.[0-9]+")
    list(APPEND effect_libraries -l:${CMAKE_MATCH_0})
  else()
    list(APPEND effect_libraries -l${name})
  endif()
endforeach()
list(JOIN effect_libraries " " effect_libraries)

# The runtime's C is every folder of it that holds a C file, and the bridge's headers.
file(GLOB c_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/runtime/*/*.c)
list(TRANSFORM c_files REPLACE "[^/]+$" "*.[ch]")
file(GLOB embedded_sources CONFIGURE_DEPENDS ${c_files} ${PROJECT_SOURCE_DIR}/runtime/bridge/*.h)
list(REMOVE_DUPLICATES embedded_sources)
set(entries "")
foreach(source IN LISTS embedded_sources)
  file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${source})
  string(MAKE_C_IDENTIFIER ${path} name)
  string(APPEND entries " X(${name}, \"${path}\")")
endforeach()
file(CONFIGURE OUTPUT embedded_sources.h CONTENT "#define TDL_EMBEDDED_SOURCES(X)${entries}\n")

set_source_files_properties(embedded.cpp PROPERTIES
  COMPILE_DEFINITIONS "TDL_EFFECT_LIBRARIES=\"${effect_libraries}\""
  INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}
  COMPILE_OPTIONS "-Wa,-I${PROJECT_SOURCE_DIR};-Wa,-I${CMAKE_CURRENT_BINARY_DIR}"
  OBJECT_DEPENDS "${embedded_sources};${CMAKE_CURRENT_BINARY_DIR}/effects.o")
