find_package(PkgConfig REQUIRED)
find_package(ZLIB REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET GLOBAL libzip)
# Static where possible, so that a wheel needs no more of the system.
find_library(PNG_LIBRARY NAMES libpng16.a png16 REQUIRED)
find_library(TURBOJPEG_LIBRARY NAMES libturbojpeg.a turbojpeg REQUIRED)

tdl_component(runtime USES tdl_base PkgConfig::libzip ${PNG_LIBRARY} ${TURBOJPEG_LIBRARY} ZLIB::ZLIB
              nlohmann_json::nlohmann_json)

find_package(Threads REQUIRED)
target_link_libraries(tdl_runtime PRIVATE Threads::Threads)
