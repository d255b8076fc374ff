cmake_minimum_required(VERSION 3.21)
project(controller LANGUAGES C CXX)

find_package(tdl REQUIRED)
tdl_add_library(cartpole cartpole.tdl TARGET "llvm -threads=1")

foreach(program controller time_calls)
  add_executable(${program} ${program}.cpp)
  target_compile_features(${program} PRIVATE cxx_std_17)
  target_link_libraries(${program} PRIVATE cartpole)
endforeach()
