find_package(nlohmann_json REQUIRED)
tdl_component(target USES tdl_base nlohmann_json::nlohmann_json)
