// Vector kernels for one tile of a matrix product.
#pragma once

#include <cstdint>

#include "simd/storage.h"

namespace surescore::product {

// A product pairs the rows of two matrices of one depth. Strides are in bytes.
struct Matrix {
  const char* data;
  Dtype dtype;
  int64_t rows, depth, row_stride, depth_stride;
};

// The most rows of x and of w in a tile, and what each kernel's own block of them divides.
inline constexpr int64_t kTileX = 256, kTileW = 960, kStepX = 64, kStepW = 96;
inline constexpr int64_t kWorkspaceBytes = 4 << 20;

// Takes row `row` of a tile while it is in L1: a value for each row of w, of the sums' type.
struct Consumer {
  void (*take)(const void* context, int64_t row, const void* values);
  const void* context;
};

// Sums are double for float64 and float for the rest.
struct TileKernels {
  // Hands x @ w.T to the consumer. No value depends on the other rows of x or of w.
  void (*tile)(const Matrix& x, const Matrix& w, char* workspace, Consumer);
  // Rounds sums into a contiguous row, or adds them to one of their own type. `bias` may be null.
  void (*write)(const void* values, const void* bias, int64_t count, char* out, Dtype,
                bool accumulate);
  int64_t step_x, step_w;  // Its own block.
  const char* instruction;
};

struct Kernels {
  static constexpr bool kHasBfloat16Targets = true;
  TileKernels single, dual, bfloat16;  // The last is for two bfloat16 matrices.
};

}  // namespace surescore::product
