// The innermost loop of a product, for each kind of arithmetic. For kernels_simd.cpp only.
//
// A unit multiplies kRows rows of w, read where they lie, by a packed panel of x, whose lanes are
// rows of x. Both are made of words: a word is one number, or two bfloat16 neighbours in depth.
#pragma once

#include "simd/vector.h"

namespace surescore::product {
namespace {

using namespace simd;

// Units go through the depth by whole cache lines of w.
template <class T>
constexpr int kLineWords = 64 / sizeof(T);

// Rows of w that a later call needs. Asked for all at once, their lines would stall the core.
struct Lookahead {
  const char* data;
  int64_t stride;
  int rows, lines;

  void fetch_line() {
    if (lines-- <= 0) return;
    for (int row = 0; row < rows; ++row) __builtin_prefetch(data + row * stride, 0, 2);
    data += 64;
  }
};

// A small block needs a whole line to hide the loop, and a large one would then spill.
constexpr int kUnrolledWords = kRegisters > 16 ? 4 : 16;

// A block of sums fills the registers. Each word of w is broadcast against a line of the panel.
template <class T, class Step>
struct RegisterUnit {
  using Word = T;
  static constexpr int kPerWord = Step::kPerWord;
  static constexpr int kRows = 6, kVectors = kRegisters / 8, kWidth = kVectors * kLanes<T>;
  static constexpr const char* kInstruction = Step::kInstruction;

  // `sums` is [kRows, kWidth]. Only its first `vectors` vectors of each row are computed.
  template <int vectors>
  [[gnu::noinline]] static void multiply(const char* w, int64_t stride, const T* panel, int words,
                                         T* sums, bool first, const Lookahead& upcoming) {
    Lookahead ahead = upcoming;  // Passed by value, its copy would stall on the caller's stores.
    for (int i = 0; i < kRows * kWidth; i += kLineWords<T>) __builtin_prefetch(sums + i, 1);
    Vec<T> block[kRows][vectors] = {};
    for (; words > 0; words -= kLineWords<T>) {
      ahead.fetch_line();
#pragma GCC unroll kUnrolledWords
      for (int k = 0; k < kLineWords<T>; ++k, w += sizeof(T), panel += kWidth) {
        Vec<T> line[vectors];
#pragma GCC unroll 4
        for (int j = 0; j < vectors; ++j) line[j] = load<Vec<T>>(panel + j * kLanes<T>);
#pragma GCC unroll 6
        for (int i = 0; i < kRows; ++i) {
          const Vec<T> word = Step::broadcast(w + i * stride);
#pragma GCC unroll 4
          for (int j = 0; j < vectors; ++j) block[i][j] = Step::add(word, line[j], block[i][j]);
        }
      }
    }
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
      for (int j = 0; j < vectors; ++j) {
        T* const sum = sums + i * kWidth + j * kLanes<T>;
        store(sum, first ? block[i][j] : block[i][j] + load<Vec<T>>(sum));
      }
    }
  }
};

template <class T>
struct MultiplyAdd {
  static constexpr int kPerWord = 1;
  static constexpr const char* kInstruction = sizeof(T) == 8 ? "float64 FMA" : "float32 FMA";
  static Vec<T> broadcast(const char* word) { return splat(load<T>(word)); }
  static Vec<T> add(Vec<T> a, Vec<T> b, Vec<T> sum) { return multiply_add(a, b, sum); }
};

#if defined(SURESCORE_TARGET_AMX)
// Tiles 0 to 3 hold a 32 x 32 block of sums, 4 and 5 hold w, and 6 and 7 the panel.
struct Bfloat16Unit {
  using Word = float;
  static constexpr int kPerWord = 2;
  static constexpr int kRows = 32, kVectors = 2, kWidth = 32;
  static constexpr const char* kInstruction = "bfloat16 tiles";

  // Other libraries shape the tiles too, so they are ours only while a unit lives.
  Bfloat16Unit() {
    alignas(64) uint8_t shapes[64] = {1};
    for (int tile = 0; tile < 8; ++tile) shapes[16 + 2 * tile] = 64, shapes[48 + tile] = 16;
    publish(shapes);
    _tile_loadconfig(shapes);
  }
  ~Bfloat16Unit() { _tile_release(); }

  template <int vectors>
  static void multiply(const char* w, int64_t stride, const float* panel, int words, float* sums,
                       bool first, Lookahead ahead) {
    constexpr int64_t kPitch = kWidth * sizeof(float);
    float* const lower = sums + 16 * kWidth;
    publish(panel);
    if (first) {
      _tile_zero(0);
      _tile_zero(1);
      _tile_zero(2);
      _tile_zero(3);
    } else {
      _tile_loadd(0, sums, kPitch);
      _tile_loadd(1, sums + 16, kPitch);
      _tile_loadd(2, lower, kPitch);
      _tile_loadd(3, lower + 16, kPitch);
    }
    for (int k = 0; k < words; k += 16, w += 64, panel += 16 * kWidth) {
      ahead.fetch_line();
      _tile_loadd(4, w, stride);
      _tile_stream_loadd(6, panel, kPitch);  // The panel passes through L1, and w stays.
      _tile_dpbf16ps(0, 4, 6);
      _tile_loadd(5, w + 16 * stride, stride);
      _tile_dpbf16ps(2, 5, 6);
      if constexpr (vectors == 2) {
        _tile_stream_loadd(7, panel + 16, kPitch);
        _tile_dpbf16ps(1, 4, 7);
        _tile_dpbf16ps(3, 5, 7);
      }
    }
    _tile_stored(0, sums, kPitch);
    _tile_stored(1, sums + 16, kPitch);
    _tile_stored(2, lower, kPitch);
    _tile_stored(3, lower + 16, kPitch);
  }

 private:
  // GCC's tile intrinsics do not tell the optimiser which memory they read.
  static void publish(const void* data) { asm volatile("" : : "r"(data) : "memory"); }
};
#elif defined(SURESCORE_TARGET_AVX512BF16)
struct PairDot {
  static constexpr int kPerWord = 2;
  static constexpr const char* kInstruction = "bfloat16 dot products";
  static F32 broadcast(const char* word) { return bit_cast<F32>(splat(load<uint32_t>(word))); }
  static F32 add(F32 a, F32 b, F32 sum) {
    return _mm512_dpbf16_ps(sum, bit_cast<__m512bh>(a), bit_cast<__m512bh>(b));
  }
};
using Bfloat16Unit = RegisterUnit<float, PairDot>;
#else
using Bfloat16Unit = RegisterUnit<float, MultiplyAdd<float>>;
#endif

}  // namespace
}  // namespace surescore::product
