#include "ranking/agreement_kernels.h"
#include "simd/vector.h"

namespace surescore::ranking {
namespace {

// One number for each of a block of resamples.
constexpr int kWidth = (simd::kBytes ? simd::kBytes : 16) / sizeof(double);
using Lanes [[gnu::may_alias]] = simd::Fixed<double, kWidth>;
static_assert(kWidth <= kMostLanes);

// What the correlations need of one variable alone.
struct Margin {
  Lanes* ranks;  // Of each level: the weight below it less the weight above.
  Lanes total{}, untied_pairs{}, rank_squares{}, sum{}, squares{};

  Margin(Levels levels, const Lanes* weights, int64_t points, Lanes* space) : ranks(space) {
    for (int64_t level = 0; level < levels.count; ++level) ranks[level] = Lanes{};
    for (int64_t i = 0; i < points; ++i) {
      ranks[levels.of_point[i]] += weights[i];
      total += weights[i];
    }
    Lanes below{};
    for (int64_t level = 0; level < levels.count; ++level) {
      const Lanes weight = ranks[level], weighted = weight * levels.values[level];
      const Lanes rank = ranks[level] = below + below + weight - total;
      untied_pairs += weight * below;
      rank_squares += weight * rank * rank;
      sum += weighted;
      squares += weighted * levels.values[level];
      below += weight;
    }
  }
};

// Concordant pairs less discordant ones, by a Fenwick tree over y.
Lanes concordance(Levels x, Levels y, const Lanes* weights, int64_t points, Lanes* space) {
  Lanes *const tree = space, *const tied = tree + y.count + 1;
  for (int64_t i = 0; i <= 2 * y.count; ++i) space[i] = Lanes{};
  Lanes result{}, seen{};
  for (int64_t i = 0, added = 0; i < points; ++i) {
    for (; x.of_point[added] < x.of_point[i]; ++added) {
      const Lanes weight = weights[added];
      for (int64_t n = y.of_point[added] + 1; n <= y.count; n += n & -n) tree[n] += weight;
      tied[y.of_point[added]] += weight;
      seen += weight;
    }
    Lanes below{};
    for (int64_t n = y.of_point[i]; n > 0; n &= n - 1) below += tree[n];
    result += weights[i] * (below + below + tied[y.of_point[i]] - seen);
  }
  return result;
}

void correlations(const WeightedPoints& given, int64_t first, int64_t end, double* scratch,
                  double* out) {
  const auto [points, x, y, rows, all_weights, resamples] = given;
  Lanes* const weights = reinterpret_cast<Lanes*>(scratch);
  for (; first < end; first += kWidth) {
    const int width = static_cast<int>(simd::lesser<int64_t>(kWidth, end - first));
    for (int64_t i = 0; i < points; ++i) {
      const double* const source = all_weights + rows[i] * resamples + first;
      weights[i] = width == kWidth ? simd::load<simd::Fixed<double, kWidth>>(source) : Lanes{};
      for (int lane = 0; width < kWidth && lane < width; ++lane) weights[i][lane] = source[lane];
    }
    const Margin a(x, weights, points, weights + points);
    const Margin b(y, weights, points, weights + 2 * points);
    Lanes rank_products{}, products{};
    for (int64_t i = 0; i < points; ++i) {
      const int64_t p = x.of_point[i], q = y.of_point[i];
      rank_products += weights[i] * a.ranks[p] * b.ranks[q];
      products += weights[i] * (x.values[p] * y.values[q]);
    }
    const Lanes above[] = {concordance(x, y, weights, points, weights + 3 * points), rank_products,
                           a.total * products - a.sum * b.sum};
    const Lanes below[] = {
        a.untied_pairs * b.untied_pairs, a.rank_squares * b.rank_squares,
        (a.total * a.squares - a.sum * a.sum) * (b.total * b.squares - b.sum * b.sum)};
    for (int lane = 0; lane < width; ++lane) {
      for (int kind = 0; kind < 3 && below[0][lane] > 0; ++kind) {
        const double ratio = above[kind][lane] / __builtin_sqrt(below[kind][lane]);
        out[kind * resamples + first + lane] = ratio < -1 ? -1 : ratio > 1 ? 1 : ratio;
      }
    }
  }
}

int64_t count_pairs_apart(const double* scores, int64_t size, const double* thresholds) {
  int64_t count = 0;
  for (int64_t i = 0; i < size; thresholds += size - ++i) {
    for (int64_t j = i + 1; j < size; ++j) {
      count += __builtin_fabs(scores[i] - scores[j]) > thresholds[j - i - 1];
    }
  }
  return count;
}

template <int rows>
void add_rows(const double* values, int64_t stride, int64_t columns, double* __restrict sums) {
  for (int64_t j = 1; j < columns; ++j) {
    double sum = 0;
    for (int i = 0; i < rows; ++i) {
      const double gap = values[i * stride + j] - values[i * stride];
      sum += gap * gap;
    }
    sums[j - 1] += sum;
  }
}

void add_squared_gaps(const double* values, int64_t rows, int64_t stride, int64_t columns,
                      double* sums) {
  for (; rows >= 8; rows -= 8, values += 8 * stride) add_rows<8>(values, stride, columns, sums);
  for (; rows > 0; --rows, values += stride) add_rows<1>(values, stride, columns, sums);
}

}  // namespace
}  // namespace surescore::ranking

template <>
const surescore::ranking::AgreementKernels&
surescore::kernels_for<surescore::ranking::AgreementKernels, surescore::simd::kIsa>() {
  static constexpr ranking::AgreementKernels table{
      ranking::correlations, ranking::count_pairs_apart, ranking::add_squared_gaps};
  return table;
}
