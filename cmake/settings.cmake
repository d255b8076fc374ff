set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
# The compiler's own code chases pointers, so higher levels lengthen the build for little gain.
# Components that loop over tensor elements ask for more.
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG")
set(CMAKE_C_FLAGS_RELEASE "-O2 -DNDEBUG")
# The build type of the `sanitize` preset. The C is what emitted libraries hold, and stays as they have it.
# Clang also warns that libstdc++ 12's stable_sort calls what it deprecates.
set(CMAKE_CXX_FLAGS_SANITIZE
    "-O1 -gline-tables-only -fsanitize=address,undefined -fno-sanitize-recover=all -Wno-deprecated-declarations")
set(CMAKE_C_FLAGS_SANITIZE ${CMAKE_C_FLAGS_RELEASE})

find_program(CCACHE ccache)
if(CCACHE)
  # With relative paths in its keys, the cache serves every checkout.
  set(CMAKE_C_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${CCACHE})
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_C_COMPILER_LAUNCHER})
endif()

find_package(LLVM 19.1 REQUIRED CONFIG)
if(EXISTS ${LLVM_TOOLS_BINARY_DIR}/ld.lld)
  add_link_options(-fuse-ld=lld -B${LLVM_TOOLS_BINARY_DIR})
endif()

if(CMAKE_BUILD_TYPE STREQUAL Sanitize)
  add_library(sanitizer_options OBJECT cmake/sanitizer_options.c)
  link_libraries(sanitizer_options)
endif()

find_package(fmt REQUIRED)

option(BUILD_TESTING "Build the tests, which need GoogleTest" ON)
if(BUILD_TESTING)
  find_package(GTest REQUIRED)
  enable_testing()
endif()
