// Vector kernels behind agreement.h.
#pragma once

#include <cstdint>

namespace surescore::ranking {

// One variable's distinct values less their median, and each point's place among them.
struct Levels {
  const double* values;
  int64_t count;
  const int64_t* of_point;
};

// Points in order of x. Point i has its weights, one for each resample, at weights[rows[i]].
struct WeightedPoints {
  int64_t count;
  Levels x, y;
  const int64_t* rows;
  const double* weights;  // [rows, resamples]
  int64_t resamples;
};

inline constexpr int kMostLanes = 8;

struct AgreementKernels {
  // Fills columns `first` to `end` of [3, resamples]. `scratch` is aligned to a cache line, and
  // holds kMostLanes * (5 * points + 1) numbers.
  void (*correlations)(const WeightedPoints&, int64_t first, int64_t end, double* scratch,
                       double* out);

  int64_t (*count_pairs_apart)(const double* scores, int64_t size, const double* thresholds);

  // Adds to sums[j - 1] the squared gaps between column 0 and column j of `rows` rows, which are
  // `stride` apart, for each j from 1 to `columns` - 1.
  void (*add_squared_gaps)(const double* values, int64_t rows, int64_t stride, int64_t columns,
                           double* sums);
};

}  // namespace surescore::ranking
