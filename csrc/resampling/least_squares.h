// Many small least-squares problems, from their sums of products.
#pragma once

#include "resampling/draws.h"

namespace surescore::resampling {

// Each row holds the lower triangle of X'X, row by row, and then X'y for each outcome. X has `size`
// columns that are about orthonormal. out is [rows, outcomes, size], and NaN where the columns have
// become dependent.
void solve_normal_equations(const Matrix& sums, int64_t size, double* out);

}  // namespace surescore::resampling
