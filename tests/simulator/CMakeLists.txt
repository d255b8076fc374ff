# A stand-in for NVIDIA's driver, which a test finds by LD_LIBRARY_PATH. It is never installed.
find_package(Boost REQUIRED CONFIG COMPONENTS context)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(cuda_simulator SHARED ${sources})
target_include_directories(cuda_simulator PUBLIC ${PROJECT_SOURCE_DIR})
# Python and plain C programs load it too, so it cannot count on the sanitizers' runtime.
target_compile_options(cuda_simulator PRIVATE ${TDL_COMPILE_OPTIONS} -O2 -fno-sanitize=all)
target_link_options(cuda_simulator PRIVATE -fno-sanitize=all)
target_link_libraries(cuda_simulator PRIVATE Boost::context fmt::fmt)
set_target_properties(cuda_simulator PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 CXX_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/simulator)
