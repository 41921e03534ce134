# Third-party code. wasm/scripts/sources.mjs fetches it, and passes each folder as NAME_DIR.
foreach(name XNNPACK PTHREADPOOL PROTOZERO FLATBUFFERS XXHASH GOOGLETEST)
  if(NOT ${name}_DIR)
    message(FATAL_ERROR "${name}_DIR is not set. Build through the npm scripts: see docs/building.md.")
  endif()
endforeach()

target_include_directories(ontrain_common SYSTEM INTERFACE ${PROTOZERO_DIR}/include ${FLATBUFFERS_DIR}/include
                           ${XXHASH_DIR})

add_library(gtest STATIC ${GOOGLETEST_DIR}/googletest/src/gtest-all.cc ${GOOGLETEST_DIR}/googlemock/src/gmock-all.cc)
target_include_directories(gtest SYSTEM PUBLIC ${GOOGLETEST_DIR}/googletest/include ${GOOGLETEST_DIR}/googlemock/include
                           PRIVATE ${GOOGLETEST_DIR}/googletest ${GOOGLETEST_DIR}/googlemock)
target_compile_options(gtest PRIVATE -O0 -w)
add_library(gtest_main OBJECT ${GOOGLETEST_DIR}/googletest/src/gtest_main.cc)
target_link_libraries(gtest_main PUBLIC gtest)
