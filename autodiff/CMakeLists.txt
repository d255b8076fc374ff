tdl_component(autodiff USES tdl_ir)
