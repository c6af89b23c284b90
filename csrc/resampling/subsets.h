// Sums over random subsets, which give sign flips and two-sample permutations.
#pragma once

#include <optional>

#include "resampling/draws.h"
#include "resampling/kernels.h"

namespace surescore::resampling {

// out[b][c] is the sum of column c over a uniform subset of the rows: of any size, with row i in it
// if bit i of the resample's stream is set, or else of the given size.
void subset_sums(const Matrix& values, std::optional<int64_t> size, const Draws& draws,
                 double* out);

// Many tests whose statistics come from subset sums, from the least extreme to the most.
struct SubsetTests {
  Matrix values;
  const double* squares;  // In the shape of `values`, or null.
  std::optional<Studentizer> studentizer;
  Matrix limits;  // Its rows are those of FourColumns: offset, high, low and bar.
  int side;       // Whether low values are extreme (-1), high ones (1) or both (0).
};

// The three counts of FourColumns, [3, values.columns], over the subsets that `subset_sums` draws.
// No statistic leaves the cache.
void count_extreme_subsets(const SubsetTests& tests, std::optional<int64_t> size,
                           const Draws& draws, int64_t* out);

}  // namespace surescore::resampling
