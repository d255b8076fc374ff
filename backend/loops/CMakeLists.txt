tdl_component(loops USES tdl_ir)
