cmake_minimum_required(VERSION 3.20)
project(surescore LANGUAGES CXX)

option(SURESCORE_WERROR "Treat compiler warnings as errors" OFF)
set(SURESCORE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
set(SURESCORE_EMULATE "" CACHE FILEPATH "For tests: a header that models AVX-512 and AMX on AVX2")

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "surescore needs GCC or Clang: its kernels use their vector extensions.")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Link-time optimisation could move wide instructions into code that every CPU runs.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)

# No implicit fused multiply-add: a resampled sum is the same to the bit on every instruction set.
add_compile_options(-Wall -Wextra -Wno-psabi -ffp-contract=off -fno-math-errno
                    $<$<BOOL:${SURESCORE_WERROR}>:-Werror>)
include_directories(csrc)

set(glue_level -O1)
if(SURESCORE_SANITIZE)
  set(glue_level -O0)
  add_compile_options(-O1 -g1 -fsanitize=${SURESCORE_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${SURESCORE_SANITIZE})
endif()

# A *_simd.cpp file is compiled once for each instruction set, any other file once.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS csrc/*.cpp)
set(simd_sources ${sources})
set(binding_sources ${sources})
list(FILTER simd_sources INCLUDE REGEX "_simd\\.cpp$")
list(FILTER binding_sources INCLUDE REGEX "csrc/bindings/")
list(REMOVE_ITEM sources ${simd_sources} ${binding_sources})

find_package(Threads REQUIRED)
add_library(core STATIC ${sources})
target_link_libraries(core PUBLIC Threads::Threads)

function(add_instruction_set name files)
  add_library(simd_${name} OBJECT ${files})
  target_compile_definitions(simd_${name} PRIVATE SURESCORE_TARGET_${name})
  # On x86, GCC otherwise lays independent chains of vector operations end to end.
  target_compile_options(simd_${name} PRIVATE ${ARGN}
                         "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>")
  target_sources(core PRIVATE $<TARGET_OBJECTS:simd_${name}>)
endfunction()

# A product's sums take nearly every register, and that scheduling would spill them.
set_source_files_properties(csrc/product/kernels_simd.cpp csrc/layers/attention_simd.cpp PROPERTIES
                            COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)

include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" SURESCORE_X86)
check_cxx_symbol_exists(__aarch64__ "" SURESCORE_ARM)
add_instruction_set(SCALAR "${simd_sources}")
if(SURESCORE_X86)
  set(avx2 -mavx2 -mfma -mf16c -mbmi2 -mpopcnt)
  if(SURESCORE_EMULATE)
    set(avx512 ${avx2} -include ${SURESCORE_EMULATE})
    target_compile_definitions(core PRIVATE SURESCORE_EMULATE)
  else()
    set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
    set(bf16 -mavx512bf16)
    set(amx -mamx-tile -mamx-bf16)
  endif()
  add_instruction_set(AVX2 "${simd_sources}" ${avx2})
  add_instruction_set(AVX512 "${simd_sources}" ${avx512})
  add_instruction_set(AVX512BF16 csrc/product/kernels_simd.cpp ${avx512} ${bf16})
  add_instruction_set(AMX csrc/product/kernels_simd.cpp ${avx512} ${amx})
elseif(SURESCORE_ARM)
  add_instruction_set(NEON "${simd_sources}")
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
pybind11_add_module(_core ${binding_sources})
# Only glue. As one lightly optimised unit, it builds several times faster.
set_target_properties(_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(_core PRIVATE ${glue_level})
target_link_libraries(_core PRIVATE core)
install(TARGETS _core DESTINATION surescore)
