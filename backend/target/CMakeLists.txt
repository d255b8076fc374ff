tdl_component(target USES tdl_base)
