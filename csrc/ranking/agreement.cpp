#include "ranking/agreement.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "ranking/agreement_kernels.h"
#include "runtime/dispatch.h"
#include "runtime/memory.h"
#include "runtime/threads.h"

namespace surescore::ranking {
namespace {

class Variable {
 public:
  Variable(const double* data, const std::vector<int64_t>& points) {
    for (const int64_t i : points) values_.push_back(data[i]);
    std::ranges::sort(values_);
    values_.erase(std::unique(values_.begin(), values_.end()), values_.end());
    for (const int64_t i : points) {
      of_point_.push_back(std::ranges::lower_bound(values_, data[i]) - values_.begin());
    }
    const double centre = values_[values_.size() / 2];
    for (double& value : values_) value -= centre;
  }

  Levels levels() const { return {values_.data(), std::ssize(values_), of_point_.data()}; }

 private:
  std::vector<double> values_;
  std::vector<int64_t> of_point_;
};

}  // namespace

void count_pairs_apart(const resampling::Matrix& scores, const double* thresholds, double* out) {
  const auto count = kernels<AgreementKernels>().count_pairs_apart;
  const int64_t size = scores.columns;
  parallel_for(scores.rows, grain_for(scores.rows, size * size), [&](int64_t b, int64_t end) {
    for (; b < end; ++b) out[b] = count(scores.data + b * size, size, thresholds);
  });
}

void column_distances(const resampling::Matrix& values, double* out) {
  constexpr int64_t kColumnsAtOnce = 32, kRowsAtOnce = 8;  // Those rows then stay in the cache.
  const auto add = kernels<AgreementKernels>().add_squared_gaps;
  const int64_t size = values.columns;
  const auto pairs_of = [=](int64_t column) { return out + column * (2 * size - column - 1) / 2; };
  parallel_for(size, kColumnsAtOnce, [&](int64_t first, int64_t end) {
    std::fill(pairs_of(first), pairs_of(end), 0.0);
    for (int64_t row = 0; row < values.rows; row += kRowsAtOnce) {
      check_interrupt();
      const int64_t rows = std::min(kRowsAtOnce, values.rows - row);
      for (int64_t c = first; c < end; ++c) {
        add(values.data + row * size + c, rows, size, size - c, pairs_of(c));
      }
    }
    for (double* sum = pairs_of(first); sum < pairs_of(end); ++sum) *sum = std::sqrt(*sum);
  });
}

void correlations(const double* x, const double* y, const resampling::Matrix& all, double* out) {
  std::fill_n(out, 3 * all.columns, NAN);
  std::vector<int64_t> rows;
  for (int64_t i = 0; i < all.rows; ++i) {
    if (!std::isnan(x[i]) && !std::isnan(y[i])) rows.push_back(i);
  }
  if (rows.empty()) return;
  std::ranges::stable_sort(rows, {}, [&](int64_t i) { return x[i]; });
  const Variable xs(x, rows), ys(y, rows);
  const WeightedPoints points{std::ssize(rows), xs.levels(), ys.levels(),
                              rows.data(),      all.data,    all.columns};
  const auto correlate = kernels<AgreementKernels>().correlations;
  const int64_t blocks = resampling::divide_up(all.columns, kMostLanes);
  const int64_t grain = kMostLanes * grain_for(blocks, 10 * kMostLanes * all.rows);
  parallel_for(all.columns, grain, [&](int64_t first, int64_t end) {
    Aligned<double> scratch(kMostLanes * (5 * points.count + 1));
    correlate(points, first, end, scratch.data(), out);
  });
}

}  // namespace surescore::ranking
