if(NOT CMAKE_BUILD_TYPE STREQUAL Sanitize)
  # libFuzzer needs Clang, so other builds only see that the targets still compile.
  add_library(fuzz_targets OBJECT source.cpp target.cpp data_file.cpp)
  target_compile_options(fuzz_targets PRIVATE ${TDL_COMPILE_OPTIONS} "-DTDL_FORMAT=\"npy\"")
  target_link_libraries(fuzz_targets PRIVATE tdl_base)
  return()
endif()

foreach(component base runtime target grammar frontend)
  target_compile_options(tdl_${component} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fsanitize=fuzzer-no-link>)
endforeach()

function(tdl_fuzzer name source component)
  add_executable(fuzz_${name} ${source})
  target_compile_options(fuzz_${name} PRIVATE ${TDL_COMPILE_OPTIONS} -fsanitize=fuzzer)
  target_link_libraries(fuzz_${name} PRIVATE ${component} -fsanitize=fuzzer)
endfunction()

tdl_fuzzer(source source.cpp tdl_frontend)
tdl_fuzzer(target target.cpp tdl_target)
foreach(format npy npz safetensors csv idx)
  tdl_fuzzer(${format} data_file.cpp tdl_runtime)
  target_compile_definitions(fuzz_${format} PRIVATE "TDL_FORMAT=\"${format}\"")
endforeach()
