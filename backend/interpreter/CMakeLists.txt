tdl_component(interpreter USES tdl_ir)
target_compile_options(tdl_interpreter PRIVATE -O2)
