find_package(PkgConfig REQUIRED)
find_package(ZLIB REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET GLOBAL libzip)
find_library(CSV_LIBRARY csv REQUIRED)

tdl_component(runtime USES tdl_base PkgConfig::libzip ZLIB::ZLIB nlohmann_json::nlohmann_json ${CSV_LIBRARY})

find_package(Threads REQUIRED)
target_link_libraries(tdl_runtime PRIVATE Threads::Threads)
