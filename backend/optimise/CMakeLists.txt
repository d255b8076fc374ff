tdl_component(optimise USES tdl_plan)
