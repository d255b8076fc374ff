add_executable(gpu_test simulator_test.cpp runtime_test.cpp driver_api_check.cpp)
target_compile_options(gpu_test PRIVATE ${TDL_COMPILE_OPTIONS} -O0)
target_link_libraries(gpu_test PRIVATE cuda_simulator tdl_runtime GTest::gtest_main)
add_test(NAME gpu/runtime COMMAND gpu_test)
add_dependencies(cli_test cuda_simulator)

add_executable(gpu_kernels_test kernels_test.cpp maths_test.cpp ../unit/driver/native_support.cpp)
target_compile_options(gpu_kernels_test PRIVATE ${TDL_COMPILE_OPTIONS} -O0)
target_link_libraries(gpu_kernels_test PRIVATE test_support GTest::gtest_main)
add_test(NAME gpu/kernels COMMAND gpu_kernels_test)
set_tests_properties(gpu/kernels PROPERTIES ENVIRONMENT LD_LIBRARY_PATH=$<TARGET_FILE_DIR:cuda_simulator>)

find_path(CUDA_INCLUDE_DIRECTORY cuda.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include NO_DEFAULT_PATH)
if(CUDA_INCLUDE_DIRECTORY)
  target_include_directories(gpu_test SYSTEM PRIVATE ${CUDA_INCLUDE_DIRECTORY})
endif()

# A test that finds the simulator in place of NVIDIA's driver, and leaves its PTX for ptxas.
set(kept_ptx ${CMAKE_CURRENT_BINARY_DIR}/ptx)
function(simulated_test name)
  add_test(NAME gpu/${name} COMMAND ${ARGN} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(gpu/${name} PROPERTIES FIXTURES_REQUIRED ptx_folder FIXTURES_SETUP ptx
    ENVIRONMENT "TDL_SIMULATOR_KEEP_PTX=${kept_ptx}"
    ENVIRONMENT_MODIFICATION "LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:cuda_simulator>")
endfunction()
add_test(NAME gpu/clear COMMAND sh -c "rm -rf ptx && mkdir ptx")
set_tests_properties(gpu/clear PROPERTIES FIXTURES_SETUP ptx_folder)

simulated_test(programs program_test --mode cuda tests/programs README.md docs)
simulated_test(conformance ${TDL_TEST_PYTHON} -B tests/conformance/check.py $<TARGET_FILE:tdl> --targets cuda --jobs 1)
simulated_test(workloads ${TDL_TEST_PYTHON} -B benchmarks/check_gpu.py $<TARGET_FILE:tdl>)
simulated_test(commands ${PROJECT_SOURCE_DIR}/tests/gpu/commands.sh $<TARGET_FILE:tdl>)

find_program(PTXAS ptxas HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES bin)
if(PTXAS)
  add_test(NAME gpu/ptxas COMMAND ${TDL_TEST_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/assemble.py ${PTXAS}
                                  $<TARGET_FILE:tdl> ${kept_ptx})
  set_tests_properties(gpu/ptxas PROPERTIES FIXTURES_REQUIRED ptx)
endif()
