# The libFuzzer targets, NAME_fuzzer. `npm run fuzz` builds and runs them.
if(NOT ONTRAIN_FUZZ)
  return()
endif()

# Further arguments are the libraries that the target needs.
function(ontrain_fuzzer name)
  add_executable(${name}_fuzzer ${name}_fuzzer.cpp)
  target_link_libraries(${name}_fuzzer PRIVATE ${ARGN})
  target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  set_target_properties(${name}_fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  ontrain_use_precompiled(${name}_fuzzer standard)
endfunction()

ontrain_fuzzer(adapter ontrain_formats)
ontrain_fuzzer(checkpoint ontrain_formats)
ontrain_fuzzer(onnx ontrain_formats)
ontrain_fuzzer(model ontrain_training ontrain_cpu ontrain_kernels)
target_sources(model_fuzzer PRIVATE model_mutator.cpp)
