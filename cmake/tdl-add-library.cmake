cmake_policy(VERSION 3.21...3.25)

# tdl_add_library(NAME [SHARED | STATIC] FILE [TARGET TARGET] [SIZES N=128...])
#
# Compiles the exports of FILE into libNAME and NAME.h, for whatever links with NAME.
function(tdl_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "SHARED;STATIC" "TARGET" "SIZES")
  list(LENGTH arg_UNPARSED_ARGUMENTS file_count)
  if(NOT file_count EQUAL 1 OR arg_KEYWORDS_MISSING_VALUES OR (arg_SHARED AND arg_STATIC))
    message(FATAL_ERROR "Write tdl_add_library(${name} [SHARED | STATIC] FILE [TARGET TARGET] [SIZES N=128...]), "
                        "with one FILE: its imports are found when it is compiled.")
  endif()
  cmake_path(ABSOLUTE_PATH arg_UNPARSED_ARGUMENTS NORMALIZE OUTPUT_VARIABLE source)
  cmake_path(GET source PARENT_PATH source_folder)
  cmake_path(GET source FILENAME source_name)
  if(NOT DEFINED arg_TARGET)
    set(arg_TARGET llvm)
    if(CMAKE_CROSSCOMPILING)
      string(APPEND arg_TARGET " -mtriple=${CMAKE_SYSTEM_PROCESSOR}-linux-gnu")
    endif()
  endif()
  list(TRANSFORM arg_SIZES PREPEND --size=)
  set(tools "")
  if(CMAKE_C_COMPILER)
    string(STRIP "${CMAKE_C_COMPILER} ${CMAKE_C_COMPILER_ARG1}" compiler)
    if(CMAKE_C_COMPILER_TARGET AND CMAKE_C_COMPILE_OPTIONS_TARGET)
      string(APPEND compiler " ${CMAKE_C_COMPILE_OPTIONS_TARGET}${CMAKE_C_COMPILER_TARGET}")
    endif()
    if(CMAKE_SYSROOT)
      string(APPEND compiler " --sysroot=${CMAKE_SYSROOT}")
    endif()
    list(APPEND tools "CC=${compiler}")
  endif()
  if(CMAKE_AR)
    list(APPEND tools "AR=${CMAKE_AR}")
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}_tdl")
  set(header "${folder}/${name}.h")
  if(arg_STATIC)
    set(library "${folder}/lib${name}.a")
    add_library(${name}::library STATIC IMPORTED GLOBAL)
    # What an archive needs is known only once it is built, so the linker reads that from a script.
    set(needs "${folder}/needs.ld")
    set(list_needs COMMAND "${CMAKE_COMMAND}" "-DHEADER=${header}" "-DSCRIPT=${needs}"
                   -P "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/tdl-list-needs.cmake")
  else()
    set(library "${folder}/lib${name}.so")
    add_library(${name}::library SHARED IMPORTED GLOBAL)
    set_target_properties(${name}::library PROPERTIES IMPORTED_SONAME "lib${name}.so")
    set(needs "")
    set(list_needs "")
  endif()
  file(MAKE_DIRECTORY "${folder}")
  set_target_properties(${name}::library PROPERTIES
    IMPORTED_LOCATION "${library}" INTERFACE_INCLUDE_DIRECTORIES "${folder}" INTERFACE_LINK_LIBRARIES "${needs}")

  # It runs beside the source, which keeps the checkout's path out of the library's messages.
  add_custom_command(
    OUTPUT "${library}" "${header}" ${needs}
    COMMAND "${CMAKE_COMMAND}" -E env ${tools} "$<TARGET_FILE:tdl::tdl>" compile "${source_name}" -o "${library}"
            --target "${arg_TARGET}" ${arg_SIZES} --depfile "${folder}/${name}.d"
    ${list_needs}
    WORKING_DIRECTORY "${source_folder}"
    DEPENDS "${source}" "$<TARGET_FILE:tdl::tdl>"
    DEPFILE "${folder}/${name}.d"
    COMMENT "Compiling ${source_name}"
    VERBATIM)
  add_library(${name} INTERFACE "${library}" "${header}")
  target_link_libraries(${name} INTERFACE ${name}::library)
  add_dependencies(${name}::library ${name})
endfunction()
