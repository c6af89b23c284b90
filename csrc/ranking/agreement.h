// How far scores tell models apart, and how far two sets of scores agree.
#pragma once

#include "resampling/draws.h"

namespace surescore::ranking {

// For each row of `scores`, the number of pairs of columns that differ by more than their
// threshold. Pairs come in the order (0, 1), (0, 2), ..., (1, 2), ...
void count_pairs_apart(const resampling::Matrix& scores, const double* thresholds, double* out);

// The Euclidean distance between each pair of columns, in that same order.
void column_distances(const resampling::Matrix& values, double* out);

// [3, weights.columns]: Kendall's tau-b, Spearman's and Pearson's correlation, with point i
// repeated weights(i, b) times. Points with a NaN are left out. Resamples lie along vector lanes.
void correlations(const double* x, const double* y, const resampling::Matrix& weights, double* out);

}  // namespace surescore::ranking
