tdl_component(plan USES tdl_loops)
