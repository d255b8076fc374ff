tdl_component(schedule USES tdl_loops)
