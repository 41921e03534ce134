# The three WebAssembly modules: engine-relaxed, engine-threads and engine-single. wasm/scripts/split.mjs finishes each
# one's binary, and wasm/scripts/bundle.mjs turns its glue into a web and a Node script.

file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/wasm/bindings/*.cpp)
# Objects, not an archive: nothing refers to an EMSCRIPTEN_BINDINGS block, so the linker would leave it out.
add_library(ontrain_bindings OBJECT ${sources})
target_include_directories(ontrain_bindings PRIVATE ${PROJECT_SOURCE_DIR}/wasm)
target_link_libraries(ontrain_bindings PUBLIC ontrain_training ontrain_webgpu)
ontrain_use_precompiled(ontrain_bindings standard)

set(link_flags
    -lembind --no-entry -sMODULARIZE -sEXPORT_ES6 -sENVIRONMENT=web,worker,node -sFILESYSTEM=0 -sASSERTIONS=0
    # split.mjs goes by the functions' names, so wasm-opt runs only after it. It takes the first KiB to be unused.
    -O1 --profiling-funcs -sGLOBAL_BASE=1024
    # No eval, so that a content security policy need only allow 'wasm-unsafe-eval'.
    -sDYNAMIC_EXECUTION=0
    # js/runtime makes the memory, to try smaller maxima where a large one is refused. It assumes this initial size.
    -sIMPORTED_MEMORY -sINITIAL_MEMORY=16MB -sALLOW_MEMORY_GROWTH -sMAXIMUM_MEMORY=4GB
    # The heap never shrinks, so it grows by no more than it must.
    -sMEMORY_GROWTH_GEOMETRIC_STEP=0
    -sSTACK_SIZE=1MB
    -sINCOMING_MODULE_JS_API=wasmMemory,instantiateWasm,onAbort)
# js/runtime starts the threads' workers itself, since Emscripten's own pool waits for ever on one that fails.
set(thread_flags -pthread -sPTHREAD_POOL_SIZE=0 -sDEFAULT_PTHREAD_STACK_SIZE=512KB -sEXPORTED_RUNTIME_METHODS=PThread)

# Further arguments are link flags.
function(ontrain_module name kernels)
  add_executable(${name} EXCLUDE_FROM_ALL)
  target_link_libraries(${name} PRIVATE ontrain_bindings ontrain_training ontrain_cpu ${kernels})
  target_link_options(${name} PRIVATE ${link_flags} ${ARGN})
  set_target_properties(${name} PROPERTIES SUFFIX .mjs)
endfunction()

ontrain_module(engine-relaxed ontrain_kernels_relaxed ${thread_flags})
ontrain_module(engine-threads ontrain_kernels ${thread_flags})
ontrain_module(engine-single ontrain_kernels)
