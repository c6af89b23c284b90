// One thin vector layer, for *_simd.cpp files only.
//
// Arithmetic, comparisons and `mask ? a : b` come from the compiler's vector extensions. A target
// header adds the few operations that need intrinsics; the scalar target is a vector of width one.
//
// Everything here has internal linkage, and *_simd.cpp files use no inline function or template
// from outside this folder: the linker keeps one copy of those, and it might be the AVX-512 one.
#pragma once

#include <cstdint>
#include <utility>

#include "runtime/dispatch.h"
#include "simd/storage.h"

namespace surescore::simd {
namespace {

template <class T, int lanes>
struct VectorOf {
  typedef T type __attribute__((vector_size(sizeof(T) * lanes)));
};

// A vector with the same number of lanes on every target.
template <class T, int lanes>
using Fixed = typename VectorOf<T, lanes>::type;

template <class To, class From>
inline To bit_cast(From value) {
  return __builtin_bit_cast(To, value);
}

// Unaligned.
template <class V>
inline V load(const void* source) {
  V value;
  __builtin_memcpy(&value, source, sizeof value);
  return value;
}

template <class V>
inline void store(void* destination, V value) {
  __builtin_memcpy(destination, &value, sizeof value);
}

}  // namespace
}  // namespace surescore::simd

// Each defines kIsa, kBytes, kRegisters, F32, F64, U64 and these operations:
//   fma(a, b, c)           a * b + c, rounded once
//   multiply_add(a, b, c)  the same, but rounded twice where that is faster
//   max(a, b)              b if b is NaN; unspecified if only a is
//   multiply_wide(a, b)    the 64-bit products of the lanes' low 32 bits
//   store_interleaved      a[0], b[0], a[1], b[1], ...
//   bytes_above(p, edge)   a bit for each of 64 signed bytes, set where it is above the edge
//   widen(source)          F32 from Bfloat16 or Float16, and F64 from bytes
//   narrow(destination, v) F32 to Float16, to nearest even
// The x86 targets add look_up_in_32(table, indices), which keeps the table in registers.
#if defined(SURESCORE_TARGET_AVX512) || defined(SURESCORE_TARGET_AVX512BF16) || \
    defined(SURESCORE_TARGET_AMX)
#include "simd/avx512.h"
#elif defined(SURESCORE_TARGET_AVX2)
#include "simd/avx2.h"
#elif defined(SURESCORE_TARGET_NEON)
#include "simd/neon.h"
#else
#include "simd/scalar.h"
#endif

namespace surescore::simd {
namespace {

template <class T>
inline constexpr int kLanes = kBytes ? kBytes / sizeof(T) : 1;

// The target's own vector of T.
template <class T>
using Vec = Fixed<T, kLanes<T>>;

template <class T>
inline Vec<T> splat(T value) {
  return value - Vec<T>{};
}

template <class T>
inline T lesser(T a, T b) {
  return b < a ? b : a;
}

// Folds the halves of a vector onto each other until one lane is left.
template <class T, int lanes, class Combine>
inline T fold(Fixed<T, lanes> vector, Combine combine) {
  if constexpr (lanes == 1) {
    return vector[0];
  } else {
    struct Halves {
      Fixed<T, lanes / 2> low, high;
    };
    const auto halves = bit_cast<Halves>(vector);
    return fold<T, lanes / 2>(combine(halves.low, halves.high), combine);
  }
}

template <class T>
inline T sum_lanes(Vec<T> vector) {
  return fold<T, kLanes<T>>(vector, [](auto a, auto b) { return a + b; });
}

template <class T>
inline T max_lanes(Vec<T> vector) {
  return fold<T, kLanes<T>>(vector, [](auto a, auto b) { return a > b ? a : b; });
}

// Swaps the off-diagonal blocks of `size` lanes between two vectors.
template <int size, class V, int... lane>
inline void swap_blocks(V& a, V& b, std::integer_sequence<int, lane...>) {
  constexpr int kAll = sizeof...(lane);
  const V low = __builtin_shufflevector(a, b, (lane & size ? kAll + lane - size : lane)...);
  b = __builtin_shufflevector(a, b, (lane & size ? kAll + lane : lane + size)...);
  a = low;
}

template <class T, int size = kLanes<T> / 2>
[[gnu::always_inline]] inline void transpose(Vec<T>* rows) {
  if constexpr (size > 0) {
#pragma GCC unroll 16
    for (int i = 0; i < kLanes<T>; ++i) {
      if (i & size) continue;
      swap_blocks<size>(rows[i], rows[i + size], std::make_integer_sequence<int, kLanes<T>>());
    }
    transpose<T, size / 2>(rows);
  }
}

// Writes the square whose columns are column(0), column(1) and so on, with its rows `pitch` apart.
template <class T, class Column>
[[gnu::always_inline]] inline void store_transposed(T* destination, int64_t pitch, Column column) {
  Vec<T> square[kLanes<T>];
#pragma GCC unroll 16
  for (int i = 0; i < kLanes<T>; ++i) square[i] = column(i);
  transpose<T>(square);
#pragma GCC unroll 16
  for (int i = 0; i < kLanes<T>; ++i) store(destination + i * pitch, square[i]);
}

inline F32 widen(const float* source) { return load<F32>(source); }
inline F64 widen(const double* source) { return load<F64>(source); }
inline void narrow(float* destination, F32 value) { store(destination, value); }
inline void narrow(double* destination, F64 value) { store(destination, value); }

inline void narrow(Bfloat16* destination, F32 value) {
  const auto bits = bit_cast<Vec<uint32_t>>(value);
  const auto rounded = (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
  const auto result = value == value ? rounded : splat<uint32_t>(0x7fc0);
  store(destination, __builtin_convertvector(result, Fixed<uint16_t, kLanes<float>>));
}

// Reads at most `count` numbers. The other lanes are 0.
template <class S>
inline auto widen_first(const S* source, int64_t count) {
  constexpr int kAll = kLanes<decltype(+widen(source)[0])>;
  if (count >= kAll) [[likely]] {
    return widen(source);
  }
  S copy[kAll] = {};
  __builtin_memcpy(copy, source, count * sizeof(S));
  return widen(copy);
}

// Writes at most `count` numbers.
template <class S, class V>
inline void narrow_first(S* destination, V value, int64_t count) {
  constexpr int kAll = sizeof value / sizeof value[0];
  if (count >= kAll) [[likely]] {
    return narrow(destination, value);
  }
  S copy[kAll];
  narrow(copy, value);
  __builtin_memcpy(destination, copy, count * sizeof(S));
}

// Calls visit with a value of the type that `dtype` names, which kernels widen to T.
template <class T, class Visit>
inline auto with_storage(Dtype dtype, Visit visit) {
  if constexpr (sizeof(T) == sizeof(double)) {
    return visit(double{});
  } else {
    if (dtype == Dtype::kBfloat16) return visit(Bfloat16{});
    if (dtype == Dtype::kFloat16) return visit(Float16{});
    return visit(float{});
  }
}

// `values` can be read to the end of its last vector. Nothing is written past `count`.
template <class T>
inline void narrow_all(char* destination, Dtype dtype, const T* values, int64_t count) {
  with_storage<T>(dtype, [=]<class S>(S) {
    S* const out = reinterpret_cast<S*>(destination);
    int64_t i = 0;
    for (; i + kLanes<T> <= count; i += kLanes<T>) narrow(out + i, load<Vec<T>>(values + i));
    if (i < count) narrow_first(out + i, load<Vec<T>>(values + i), count - i);
  });
}

}  // namespace
}  // namespace surescore::simd
