find_package(OpenMP REQUIRED COMPONENTS C)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(random_programs ${sources})
target_compile_options(random_programs PRIVATE ${TDL_COMPILE_OPTIONS})
target_link_libraries(random_programs PRIVATE test_support OpenMP::OpenMP_C)
target_link_options(random_programs PRIVATE LINKER:--wrap=tdl_allocate,--wrap=tdl_release)
set_target_properties(random_programs PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_test(NAME random/generated COMMAND random_programs 0..200)
add_test(NAME random/found COMMAND random_programs ${CMAKE_CURRENT_SOURCE_DIR}/found.tdl)
set_tests_properties(random/generated random/found PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)

add_test(NAME random/cuda COMMAND random_programs --mode cuda 0..60)
add_test(NAME random/cuda_found COMMAND random_programs --mode cuda ${CMAKE_CURRENT_SOURCE_DIR}/found.tdl)
set_tests_properties(random/cuda random/cuda_found PROPERTIES
  ENVIRONMENT LD_LIBRARY_PATH=$<TARGET_FILE_DIR:cuda_simulator>)
