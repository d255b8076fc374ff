find_package(PkgConfig REQUIRED)
find_package(ZLIB REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET GLOBAL libzip)

tdl_component(runtime USES tdl_base PkgConfig::libzip ZLIB::ZLIB nlohmann_json::nlohmann_json)

find_package(Threads REQUIRED)
target_link_libraries(tdl_runtime PRIVATE Threads::Threads)
