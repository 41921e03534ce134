# kernel_bench times single kernels. These microkernels of XNNPACK are compiled into it only to be compared with ours.
set(tiles_simd128 4x8-wasmsimd-loadsplat 5x8-wasmsimd-loadsplat 5x8-wasmsimd-splat)
set(tiles_relaxed 4x8-wasmrelaxedsimd-fma-loadsplat 6x8-wasmrelaxedsimd-fma-loadsplat 6x8-wasmrelaxedsimd-fma-splat)
set(others_relaxed
    f32-rdsum/gen/f32-rdsum-7p7x-minmax-wasmsimd-c32.c
    f32-rsum/gen/f32-rsum-wasmsimd-u16-acc4.c
    f32-vbinary/gen/f32-vmul-wasmsimd-u16.c
    f32-vgelu/gen/f32-vgelu-wasmsimd-rational-12-10-div.c
    f32-vtanh/gen/f32-vtanh-wasmsimd-rational-9-8-div.c
    qd8-f32-qc4w-gemm/gen/qd8-f32-qc4w-gemm-1x4c8-minmax-wasmsimd-dot16x2-ld64.c)

function(ontrain_kernel_bench name kernels isa)
  list(TRANSFORM tiles_${isa} REPLACE ".+" "f32-gemm/gen/f32-gemm-\\0.c" OUTPUT_VARIABLE theirs)
  list(APPEND theirs ${others_${isa}})
  list(TRANSFORM theirs PREPEND ${XNNPACK_DIR}/src/)
  set_source_files_properties(${theirs} PROPERTIES COMPILE_OPTIONS "-w;-include;math.h")
  add_executable(${name} EXCLUDE_FROM_ALL kernels.cpp microkernels.cpp tiles.cpp ${theirs})
  target_link_libraries(${name} PRIVATE ${kernels})
  target_compile_options(${name} PRIVATE ${ONTRAIN_KERNEL_FLAGS} ${ONTRAIN_ISA_FLAGS_${isa}})
  target_link_options(${name} PRIVATE ${ONTRAIN_PROGRAM_LINK_FLAGS})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endfunction()

if(EMSCRIPTEN)
  ontrain_kernel_bench(kernel_bench ontrain_kernels simd128)
  ontrain_kernel_bench(kernel_bench_relaxed ontrain_kernels_relaxed relaxed)
else()
  ontrain_kernel_bench(kernel_bench ontrain_kernels native)
endif()
