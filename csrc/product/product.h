// The matrix product x @ w.T, shared among threads a tile at a time.
#pragma once

#include <functional>

#include "product/kernels.h"

namespace surescore::product {

// x and w are both float64 or both narrower.
const TileKernels& kernels_of(Dtype x, Dtype w);

// `count` rows from `first` on, or as many as there are.
Matrix rows_of(const Matrix& matrix, int64_t first, int64_t count);

// Calls take(row of x, first row of w, count, values) on each piece of x @ w.T, from several
// threads. A piece is one row of the result, for `piece` rows of w (at most kTileW) or the rest.
using Take = std::function<void(int64_t, int64_t, int64_t, const void*)>;
void for_each_piece(const Matrix& x, const Matrix& w, int64_t piece, const Take& take);

// Its rows are contiguous, and `stride` bytes apart.
struct Output {
  char* data;
  Dtype dtype;
  int64_t stride;
};

// Writes x @ w.T + bias, or adds it to an output of the sums' own type. The bias has that type too,
// or is null.
void multiply(const Matrix& x, const Matrix& w, const void* bias, const Output& out,
              bool accumulate);

}  // namespace surescore::product
