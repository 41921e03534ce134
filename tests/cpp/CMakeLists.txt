# One GoogleTest executable, LAYER_test, for each folder. They run from the root of the repository.
ontrain_library(ontrain_test_support tests/cpp/support gtest)
target_include_directories(ontrain_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
ontrain_use_precompiled(ontrain_test_support testing)

# The tests of `layer`. Further arguments are the libraries they need.
function(ontrain_test layer)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  add_executable(${layer}_test ${sources} $<TARGET_OBJECTS:gtest_main>)
  target_link_libraries(${layer}_test PRIVATE ontrain_test_support ${ARGN})
  target_link_options(${layer}_test PRIVATE ${ONTRAIN_PROGRAM_LINK_FLAGS})
  set_target_properties(${layer}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  ontrain_use_precompiled(${layer}_test testing)
endfunction()

ontrain_test(base ontrain_base)
ontrain_test(formats ontrain_formats)
ontrain_test(kernels ontrain_kernels)
foreach(layer graph cpu lowering compiler)
  ontrain_test(${layer} ontrain_compiler ontrain_cpu ontrain_kernels)
endforeach()
ontrain_test(training ontrain_training ontrain_cpu ontrain_kernels)
# Libraries of custom operators include the header by its own name.
target_include_directories(training_test PRIVATE ${PROJECT_SOURCE_DIR}/cpp/include)
