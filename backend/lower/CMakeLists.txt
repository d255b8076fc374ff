tdl_component(lower USES tdl_plan)
