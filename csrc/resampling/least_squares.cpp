#include "resampling/least_squares.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "runtime/threads.h"

namespace surescore::resampling {
namespace {

// Cholesky's method, in place. Each X'y is a further row, so it is substituted on the way.
bool solve(double* triangle, int64_t size, int64_t outcomes, double* out) {
  const auto row = [=](int64_t i) {
    return triangle + (i < size ? i * (i + 1) / 2 : size * (size + 1) / 2 + (i - size) * size);
  };
  for (int64_t i = 0; i < size + outcomes; ++i) {
    for (int64_t j = 0; j <= std::min(i, size - 1); ++j) {
      const double rest = row(i)[j] - std::inner_product(row(i), row(i) + j, row(j), 0.0);
      if (i == j && !(rest > 1e-10)) return false;
      row(i)[j] = i == j ? std::sqrt(rest) : rest / row(j)[j];
    }
  }
  for (double* right = row(size); outcomes > 0; --outcomes, right += size, out += size) {
    for (int64_t i = size - 1; i >= 0; --i) {
      out[i] = right[i] / row(i)[i];
      for (int64_t j = 0; j < i; ++j) right[j] -= out[i] * row(i)[j];
    }
  }
  return true;
}

}  // namespace

void solve_normal_equations(const Matrix& sums, int64_t size, double* out) {
  const int64_t width = sums.columns - size * (size + 1) / 2;
  parallel_for(sums.rows, grain_for(sums.rows, sums.columns * (size + 20)),
               [&](int64_t r, int64_t end) {
                 std::vector<double> triangle(sums.columns);
                 for (; r < end; ++r) {
                   std::copy_n(sums.data + r * sums.columns, sums.columns, triangle.begin());
                   double* const solution = out + r * width;
                   if (!solve(triangle.data(), size, width / size, solution))
                     std::fill_n(solution, width, NAN);
                 }
               });
}

}  // namespace surescore::resampling
