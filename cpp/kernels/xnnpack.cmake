# The XNNPACK microkernels that we call, by instruction set. Paths are relative to XNNPACK's src folder.
# xnnpack_kernels.h names them for the code.
set(XNNPACK_SOURCES_simd128
    f32-dwconv/gen/f32-dwconv-4p8c-wasmsimd.c
    f32-dwconv/gen/f32-dwconv-9p8c-wasmsimd.c
    f32-raddstoreexpminusmax/gen/f32-raddstoreexpminusmax-wasmsimd-rr2-p5-u16-acc2.c
    f32-vsigmoid/gen/f32-vsigmoid-wasmsimd-rr2-p5-div-u16.c
    x32-transposec/gen/x32-transposec-4x4-reuse-multi-wasmsimd.c)
set(XNNPACK_SOURCES_relaxed
    f32-dwconv/gen/f32-dwconv-4p8c-wasmrelaxedsimd-fma.c
    f32-dwconv/gen/f32-dwconv-9p8c-wasmrelaxedsimd-fma.c
    f32-raddstoreexpminusmax/gen/f32-raddstoreexpminusmax-wasmrelaxedsimd-rr2-p5-u16-acc2.c
    f32-vsigmoid/gen/f32-vsigmoid-wasmrelaxedsimd-fma-rr2-p5-div-u16.c
    x32-transposec/gen/x32-transposec-4x4-reuse-multi-wasmsimd.c)
# The native build is for tests. XNNPACK's native vector kernels always clamp, which loses NaN.
set(XNNPACK_SOURCES_native
    f32-dwconv/gen/f32-dwconv-4p2c-scalar.c
    f32-dwconv/gen/f32-dwconv-9p2c-scalar.c
    f32-raddstoreexpminusmax/gen/f32-raddstoreexpminusmax-scalar-rr2-p5-u4-acc4.c
    f32-vsigmoid/gen/f32-vsigmoid-scalar-rr2-p5-div-u1.c
    x32-transposec/gen/x32-transposec-4x4-scalar-int.c)

# Defines the library `name` for `isa`: simd128, relaxed or native. XNNPACK's own CMake has no WebAssembly target.
function(ontrain_xnnpack_library name isa)
  list(TRANSFORM XNNPACK_SOURCES_${isa} PREPEND ${XNNPACK_DIR}/src/ OUTPUT_VARIABLE sources)
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} SYSTEM PUBLIC ${XNNPACK_DIR}/include ${XNNPACK_DIR}/src ${PTHREADPOOL_DIR}/include)
  target_compile_definitions(${name} PUBLIC XNN_LOG_LEVEL=0 XNN_ENABLE_CPUINFO=0)
  target_compile_options(${name} PRIVATE ${ONTRAIN_KERNEL_FLAGS} ${ONTRAIN_ISA_FLAGS_${isa}} -w -include math.h)
endfunction()
