# The XNNPACK microkernels that we call, by instruction set. Paths are relative to XNNPACK's src folder.
set(XNNPACK_SOURCES_simd128 f32-gemm/gen/f32-gemm-4x8-wasmsimd-splat.c)
set(XNNPACK_SOURCES_relaxed f32-gemm/gen/f32-gemm-4x8-wasmrelaxedsimd-fma-splat.c)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(XNNPACK_SOURCES_native f32-gemm/gen/f32-gemm-4x8-minmax-sse-dup.c)
else()
  set(XNNPACK_SOURCES_native f32-gemm/gen/f32-gemm-4x4-scalar.c)
endif()

# Defines the library `name` for `isa`: simd128, relaxed or native. XNNPACK's own CMake has no WebAssembly target.
function(ontrain_xnnpack_library name isa)
  list(TRANSFORM XNNPACK_SOURCES_${isa} PREPEND ${XNNPACK_DIR}/src/ OUTPUT_VARIABLE sources)
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} SYSTEM PUBLIC ${XNNPACK_DIR}/include ${XNNPACK_DIR}/src)
  target_compile_definitions(${name} PUBLIC XNN_LOG_LEVEL=0 XNN_ENABLE_CPUINFO=0)
  target_compile_options(${name} PRIVATE ${ONTRAIN_KERNEL_FLAGS} ${ONTRAIN_ISA_FLAGS_${isa}} -w -include math.h)
  target_link_libraries(${name} PUBLIC pthreadpool)
endfunction()
