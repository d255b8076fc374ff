tdl_component(base USES fmt::fmt)
