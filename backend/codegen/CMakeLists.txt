llvm_map_components_to_libnames(llvm_libraries core)
tdl_component(codegen USES tdl_loops ${llvm_libraries})
target_include_directories(tdl_codegen SYSTEM PUBLIC ${LLVM_INCLUDE_DIRS})
