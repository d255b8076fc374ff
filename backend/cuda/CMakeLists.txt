llvm_map_components_to_libnames(llvm_libraries nvptxcodegen)
tdl_component(cuda USES tdl_optimise tdl_lower tdl_cpu ${llvm_libraries})
