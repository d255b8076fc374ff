add_executable(gpu_test simulator_test.cpp runtime_test.cpp driver_api_check.cpp)
target_compile_options(gpu_test PRIVATE ${TDL_COMPILE_OPTIONS} -O0)
target_link_libraries(gpu_test PRIVATE cuda_simulator tdl_runtime GTest::gtest_main)
add_test(NAME gpu/runtime COMMAND gpu_test)

find_path(CUDA_INCLUDE_DIRECTORY cuda.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include NO_DEFAULT_PATH)
if(CUDA_INCLUDE_DIRECTORY)
  target_include_directories(gpu_test SYSTEM PRIVATE ${CUDA_INCLUDE_DIRECTORY})
endif()
