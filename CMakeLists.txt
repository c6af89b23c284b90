cmake_minimum_required(VERSION 3.20)
project(surescore LANGUAGES CXX)

option(SURESCORE_WERROR "Treat compiler warnings as errors" OFF)
set(SURESCORE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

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

function(add_instruction_set name)
  add_library(simd_${name} OBJECT ${simd_sources})
  target_compile_definitions(simd_${name} PRIVATE SURESCORE_TARGET_${name})
  # On x86, GCC otherwise lays independent chains of vector operations end to end.
  target_compile_options(simd_${name} PRIVATE ${ARGN}
                         "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>")
  target_sources(core PRIVATE $<TARGET_OBJECTS:simd_${name}>)
endfunction()

include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" SURESCORE_X86)
check_cxx_symbol_exists(__aarch64__ "" SURESCORE_ARM)
add_instruction_set(SCALAR)
if(SURESCORE_X86)
  set(avx2_flags -mavx2 -mfma -mf16c -mbmi2 -mpopcnt)
  add_instruction_set(AVX2 ${avx2_flags})
  add_instruction_set(AVX512 ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
elseif(SURESCORE_ARM)
  add_instruction_set(NEON)
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
pybind11_add_module(_core ${binding_sources})
# Only glue. As one lightly optimised unit, it builds several times faster.
set_target_properties(_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(_core PRIVATE ${glue_level})
target_link_libraries(_core PRIVATE core)
install(TARGETS _core DESTINATION surescore)
