# Builds the core natively (for tests) or with Emscripten. The npm scripts drive it: see docs/building.md.
cmake_minimum_required(VERSION 3.24)
project(ontrain C CXX)

option(ONTRAIN_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(ONTRAIN_RACES "Build with ThreadSanitizer" OFF)
option(ONTRAIN_FUZZ "Instrument for libFuzzer, and build its targets" OFF)
set(ONTRAIN_CACHE "" CACHE PATH "The per-user cache, where precompiled headers are kept")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(wasm/cmake/flags.cmake)
include(wasm/cmake/precompile.cmake)
include(wasm/cmake/dependencies.cmake)
include(cpp/kernels/xnnpack.cmake)

# A static library of every .cpp file under `folder`. Further arguments are the libraries it needs.
function(ontrain_library name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cpp)
  if(NOT sources)
    set(sources ${PROJECT_BINARY_DIR}/empty.cpp)
    file(CONFIGURE OUTPUT ${sources} CONTENT "")
  endif()
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ontrain_common ${ARGN})
endfunction()

# The kernels are the only code that is compiled for speed, and once for each instruction set.
function(ontrain_kernel_library name isa)
  ontrain_xnnpack_library(xnnpack_${isa} ${isa})
  ontrain_library(${name} cpp/kernels ontrain_base xnnpack_${isa})
  target_compile_options(${name} PRIVATE ${ONTRAIN_KERNEL_FLAGS} ${ONTRAIN_ISA_FLAGS_${isa}})
endfunction()

foreach(layer base formats graph cpu lowering compiler training)
  ontrain_library(ontrain_${layer} cpp/${layer})
  ontrain_use_precompiled(ontrain_${layer} standard)
endforeach()
target_link_libraries(ontrain_base PUBLIC pthreadpool)
target_link_libraries(ontrain_formats PUBLIC ontrain_base)
target_link_libraries(ontrain_graph PUBLIC ontrain_base)
# Each executable picks one of the kernel libraries, so no layer links to them.
target_link_libraries(ontrain_cpu PUBLIC ontrain_graph)
target_link_libraries(ontrain_lowering PUBLIC ontrain_formats ontrain_cpu)
target_link_libraries(ontrain_compiler PUBLIC ontrain_lowering)
target_link_libraries(ontrain_training PUBLIC ontrain_compiler)

if(EMSCRIPTEN)
  ontrain_kernel_library(ontrain_kernels simd128)
  ontrain_kernel_library(ontrain_kernels_relaxed relaxed)
  include(wasm/cmake/modules.cmake)
else()
  ontrain_kernel_library(ontrain_kernels native)
endif()

foreach(folder cpp bench fuzz)
  if(EXISTS ${PROJECT_SOURCE_DIR}/tests/${folder}/CMakeLists.txt)
    add_subdirectory(tests/${folder})
  endif()
endforeach()
