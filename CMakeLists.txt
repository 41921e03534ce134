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
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ontrain_common ${ARGN})
endfunction()

# The kernels are the only code that is compiled for speed, and once for each instruction set.
function(ontrain_kernel_library name isa)
  ontrain_xnnpack_library(xnnpack_${isa} ${isa})
  ontrain_library(${name} cpp/kernels ontrain_graph xnnpack_${isa})
  target_compile_options(${name} PRIVATE ${ONTRAIN_KERNEL_FLAGS} ${ONTRAIN_ISA_FLAGS_${isa}})
endfunction()

# A layer, and the layers that it includes. tests/node/layers.test.ts checks that the two agree.
function(ontrain_layer layer)
  list(TRANSFORM ARGN PREPEND ontrain_ OUTPUT_VARIABLE libraries)
  ontrain_library(ontrain_${layer} cpp/${layer} ${libraries})
  ontrain_use_precompiled(ontrain_${layer} standard)
endfunction()

ontrain_layer(base)
ontrain_layer(formats base)
ontrain_layer(onnx formats)
ontrain_layer(graph base)
ontrain_layer(backend graph)
# Each program picks one of the kernel libraries, so no layer links to them. It links ontrain_cpu after the other layers.
ontrain_layer(cpu backend)
ontrain_layer(webgpu backend)
ontrain_layer(lowering onnx graph)
ontrain_layer(compiler graph)
ontrain_layer(training backend compiler lowering)

if(EMSCRIPTEN)
  target_sources(ontrain_base PRIVATE wasm/futex.cpp)
  ontrain_kernel_library(ontrain_kernels simd128)
  ontrain_kernel_library(ontrain_kernels_relaxed relaxed)
  include(wasm/cmake/modules.cmake)
  # For the download's sake, all but the code of a steady step on the CPU, and of checksums, is compiled for the least size.
  file(GLOB_RECURSE cold_sources cpp/*.cpp wasm/bindings/*.cpp)
  list(FILTER cold_sources EXCLUDE REGEX "/cpp/(base|backend|cpu|kernels|training/step)/|/(convert|hash|targets)[.]cpp$")
  list(APPEND cold_sources cpp/training/step/costs.cpp cpp/training/step/diagnosis.cpp
       cpp/training/step/draft.cpp cpp/training/step/row_gradient.cpp cpp/training/step/update_plan.cpp)
  set_source_files_properties(${cold_sources} PROPERTIES COMPILE_OPTIONS -Oz)
else()
  ontrain_kernel_library(ontrain_kernels native)
endif()

foreach(folder cpp bench fuzz)
  if(EXISTS ${PROJECT_SOURCE_DIR}/tests/${folder}/CMakeLists.txt)
    add_subdirectory(tests/${folder})
  endif()
endforeach()
