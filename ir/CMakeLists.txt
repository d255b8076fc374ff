tdl_component(ir USES tdl_base)
