# Third-party code. wasm/scripts/sources.mjs fetches it, and passes each folder as NAME_DIR.
foreach(name XNNPACK PTHREADPOOL FXDIV PROTOZERO FLATBUFFERS XXHASH GOOGLETEST)
  if(NOT ${name}_DIR)
    message(FATAL_ERROR "${name}_DIR is not set. Build through the npm scripts: see docs/building.md.")
  endif()
endforeach()

target_include_directories(ontrain_common SYSTEM INTERFACE ${PROTOZERO_DIR}/include ${FLATBUFFERS_DIR}/include
                           ${XXHASH_DIR} ${PTHREADPOOL_DIR}/include ${FXDIV_DIR}/include)

# pthreadpool's own CMake gives Emscripten a single-threaded stand-in.
set(sources portable-api.c memory.c pthreads.c fastpath.c)
list(TRANSFORM sources PREPEND ${PTHREADPOOL_DIR}/src/)
add_library(pthreadpool STATIC ${sources})
target_include_directories(pthreadpool SYSTEM PUBLIC ${PTHREADPOOL_DIR}/include ${FXDIV_DIR}/include)
target_compile_definitions(pthreadpool PRIVATE _GNU_SOURCE PTHREADPOOL_USE_FASTPATH=1 PTHREADPOOL_USE_CPUINFO=0
                           PTHREADPOOL_USE_GCD=0 PTHREADPOOL_USE_FUTEX=$<NOT:$<PLATFORM_ID:Darwin>>)
target_include_directories(pthreadpool PRIVATE ${PTHREADPOOL_DIR}/src)
target_compile_options(pthreadpool PRIVATE -O2 -w -include ${CMAKE_CURRENT_LIST_DIR}/pthreadpool_spin.h)

add_library(gtest STATIC ${GOOGLETEST_DIR}/googletest/src/gtest-all.cc ${GOOGLETEST_DIR}/googlemock/src/gmock-all.cc)
target_include_directories(gtest SYSTEM PUBLIC ${GOOGLETEST_DIR}/googletest/include ${GOOGLETEST_DIR}/googlemock/include
                           PRIVATE ${GOOGLETEST_DIR}/googletest ${GOOGLETEST_DIR}/googlemock)
target_compile_options(gtest PRIVATE -O0 -w)
add_library(gtest_main OBJECT ${GOOGLETEST_DIR}/googletest/src/gtest_main.cc)
target_link_libraries(gtest_main PUBLIC gtest)
