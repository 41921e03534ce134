# Parsing the standard library is most of the time that a small file takes to compile. CMake's own precompiled headers
# hold paths of the checkout, which defeats ccache across clones; these hold none, and live in the per-user cache.

set(ONTRAIN_HEADERS_standard algorithm array cmath cstdint cstring functional limits map memory numeric optional set
    span string string_view unordered_map unordered_set utility variant vector)
set(ONTRAIN_HEADERS_testing ${ONTRAIN_HEADERS_standard} random gtest/gtest.h gmock/gmock.h)

# Makes `target` use the headers of `kind`, standard or testing. It must add no flag that changes the language.
function(ontrain_use_precompiled target kind)
  if(NOT ONTRAIN_CACHE OR NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    return()
  endif()
  list(TRANSFORM ONTRAIN_HEADERS_${kind} REPLACE "(.+)" "#include <\\1>\n" OUTPUT_VARIABLE lines)
  set(command ${CMAKE_CXX_COMPILER} -std=c++20 ${ONTRAIN_FLAGS} -fpch-instantiate-templates -Xclang -fno-pch-timestamp
      -isystem ${GOOGLETEST_DIR}/googletest/include -isystem ${GOOGLETEST_DIR}/googlemock/include)
  string(SHA1 key "${command};${CMAKE_CXX_COMPILER_VERSION};${lines}")
  set(stem ${ONTRAIN_CACHE}/precompiled/${kind}-${key})
  file(LOCK ${stem}.lock GUARD FUNCTION)
  if(NOT EXISTS ${stem}.pch)
    file(WRITE ${stem}.h ${lines})
    execute_process(COMMAND ${command} -Wno-unused-command-line-argument -c -x c++-header ${stem}.h -o ${stem}.pch
                    COMMAND_ERROR_IS_FATAL ANY)
  endif()
  target_compile_options(${target} PRIVATE "SHELL:-Xclang -include-pch -Xclang \"${stem}.pch\"")
endfunction()
