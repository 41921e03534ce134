# Flags of everything that is compiled, dependencies included.

# Fusing a multiply with an add is each kernel's own choice, so that one build gives the same bits everywhere.
set(ONTRAIN_FLAGS -ffp-contract=off)
set(ONTRAIN_KERNEL_FLAGS -O2)

if(EMSCRIPTEN)
  # The binary without shared memory links from the same -pthread objects.
  list(APPEND ONTRAIN_FLAGS -Os -msimd128 -pthread -fwasm-exceptions -DNDEBUG)
  # Nothing asks for an object's type, and the names of all the types would be part of the download.
  list(APPEND ONTRAIN_FLAGS -fno-rtti -DEMSCRIPTEN_HAS_UNBOUND_TYPE_NAMES=0)
  set(ONTRAIN_KERNEL_FLAGS -O3)
  set(ONTRAIN_ISA_FLAGS_relaxed -mrelaxed-simd)
  add_link_options(-fwasm-exceptions -fno-rtti -Wno-version-check -Wno-pthreads-mem-growth)
  # For a test or a benchmark that runs under Node and reads files.
  set(ONTRAIN_PROGRAM_LINK_FLAGS -O1 -pthread -sENVIRONMENT=node -sNODERAWFS -sEXIT_RUNTIME -sPTHREAD_POOL_SIZE=8
      -sALLOW_MEMORY_GROWTH -sMAXIMUM_MEMORY=4GB -sSTACK_SIZE=1MB -sDEFAULT_PTHREAD_STACK_SIZE=1MB --profiling-funcs)
  set(CMAKE_EXECUTABLE_SUFFIX .cjs)
  set(CMAKE_EXECUTABLE_SUFFIX_CXX .cjs)
else()
  list(APPEND ONTRAIN_FLAGS -pthread -g1 -D_GLIBCXX_ASSERTIONS)
  add_link_options(-pthread)
  if(ONTRAIN_SANITIZE)
    set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
    list(APPEND ONTRAIN_FLAGS ${sanitizers} -fno-omit-frame-pointer)
    set(ONTRAIN_KERNEL_FLAGS -O1)
    add_link_options(${sanitizers})
  elseif(ONTRAIN_RACES)
    list(APPEND ONTRAIN_FLAGS -fsanitize=thread)
    set(ONTRAIN_KERNEL_FLAGS -O1)
    add_link_options(-fsanitize=thread)
  endif()
  if(ONTRAIN_FUZZ)
    list(APPEND ONTRAIN_FLAGS -O1 -fsanitize=fuzzer-no-link)
  endif()
  include(CheckLinkerFlag)
  check_linker_flag(CXX -fuse-ld=lld ONTRAIN_HAS_LLD)
  if(ONTRAIN_HAS_LLD)
    add_link_options(-fuse-ld=lld)
  endif()
endif()
add_compile_options(${ONTRAIN_FLAGS})

add_library(ontrain_common INTERFACE)
target_include_directories(ontrain_common INTERFACE ${PROJECT_SOURCE_DIR}/cpp)
target_compile_options(ontrain_common INTERFACE -Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare)

find_program(ONTRAIN_CCACHE ccache)
if(ONTRAIN_CCACHE)
  # With paths relative to the checkout, every clone shares one cache.
  set(launcher ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 CCACHE_DEPEND=1
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime)
  if(EMSCRIPTEN)
    list(APPEND launcher CCACHE_COMPILERTYPE=clang)
  endif()
  set(CMAKE_C_COMPILER_LAUNCHER ${launcher} ${ONTRAIN_CCACHE})
  set(CMAKE_CXX_COMPILER_LAUNCHER ${launcher} ${ONTRAIN_CCACHE})
endif()
