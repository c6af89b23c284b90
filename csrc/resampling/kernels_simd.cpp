#include "resampling/kernels.h"

#include "resampling/tally.h"

namespace surescore::resampling {
namespace {

using namespace simd;

// Folds halves together, within vectors as between them, so the width of a vector changes nothing.
template <int vectors>
inline double total_of(F64 (&parts)[vectors]) {
  for (int half = vectors / 2; half > 0; half /= 2) {
    for (int k = 0; k < half; ++k) parts[k] += parts[k + half];
  }
  return sum_lanes<double>(parts[0]);
}

// Sixteen interleaved sums, however many lanes a vector has.
template <class Term>
inline double add_up(int64_t count, Term term) {
  constexpr int kWays = 16, kWidth = kLanes<double>;
  double total = 0;
  int64_t i = 0;
  if (count >= kWays) {
    F64 parts[kWays / kWidth] = {};
    for (; i + kWays <= count; i += kWays) {
      for (int k = 0; k < kWays / kWidth; ++k) parts[k] += term(F64{}, i + k * kWidth);
    }
    total = total_of(parts);
  }
  for (; i < count; ++i) total += term(double{}, i);
  return total;
}

double sum(const double* values, int64_t count) {
  return add_up(count, [=]<class V>(V, int64_t i) { return load<V>(values + i); });
}

double dot(const double* a, const double* b, int64_t count) {
  return add_up(count, [=]<class V>(V, int64_t i) { return load<V>(a + i) * load<V>(b + i); });
}

// Several resamples share each pass over the table, which may not fit in the L1 cache.
template <int resamples>
void sum_tallies(const PieceDraws* draws, int size, const double* table, int columns,
                 double* sums) {
  constexpr int kWidth = kLanes<double>, kVectors = kColumnPadding / kWidth;
  Tally tallies[resamples];
  for (int r = 0; r < resamples; ++r) Tallier::run(draws[r], size, tallies[r]);
  for (int c = 0; c < columns; ++c) {
    F64 parts[resamples][kVectors] = {};
    for (int i = 0; i < size; i += kColumnPadding, table += kColumnPadding) {
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) {
        const auto values = load<F64>(table + v * kWidth);
#pragma GCC unroll 4
        for (int r = 0; r < resamples; ++r) {
          parts[r][v] += widen(tallies[r].counts + i + v * kWidth) * values;
        }
      }
    }
    for (int r = 0; r < resamples; ++r) sums[r * columns + c] += total_of(parts[r]);
  }
}

void sum_draws(const PieceDraws* draws, int resamples, int size, const double* table, int columns,
               double* sums) {
  if (resamples == kResamplesAtOnce) {
    return sum_tallies<kResamplesAtOnce>(draws, size, table, columns, sums);
  }
  for (int r = 0; r < resamples; ++r) {
    sum_tallies<1>(draws + r, size, table, columns, sums + r * columns);
  }
}

void count_draws(const PieceDraws& draws, int size, double* counts) {
  Tally tally;
  Tallier::run(draws, size, tally);
  int i = 0;
  for (; i + kLanes<double> <= size; i += kLanes<double>)
    store(counts + i, widen(tally.counts + i));
  for (; i < size; ++i) counts[i] = tally.counts[i];
}

void add_multiple(double factor, const double* values, int64_t count, double* sums) {
  for (int64_t i = 0; i < count; ++i) sums[i] += factor * values[i];
}

void mix(float p, const float* a, float q, const float* b, int64_t count, float* out) {
  int64_t i = 0;
#pragma GCC unroll 2
  for (; i + kLanes<float> <= count; i += kLanes<float>) {
    store(out + i, p * load<F32>(a + i) + q * load<F32>(b + i) + 1e-25f);
  }
  for (; i < count; ++i) out[i] = p * a[i] + q * b[i] + 1e-25f;
}

constexpr int kPanelVectors = 2, kPanelWidth = kPanelVectors * kLanes<double>;

template <int rows>
void add_product_rows(const double* weights, int64_t weights_stride, const double* panel, int count,
                      double* sums, int64_t sums_stride) {
  F64 parts[rows][kPanelVectors] = {};
  for (int i = 0; i < count; ++i, panel += kPanelWidth) {
#pragma GCC unroll 6
    for (int r = 0; r < rows; ++r) {
      const F64 weight = splat(weights[r * weights_stride + i]);
      for (int v = 0; v < kPanelVectors; ++v) {
        parts[r][v] = fma(weight, load<F64>(panel + v * kLanes<double>), parts[r][v]);
      }
    }
  }
#pragma GCC unroll 6
  for (int r = 0; r < rows; ++r) {
    for (int v = 0; v < kPanelVectors; ++v) {
      double* const cell = sums + r * sums_stride + v * kLanes<double>;
      store(cell, load<F64>(cell) + parts[r][v]);
    }
  }
}

void add_product(int rows, const double* weights, int64_t weights_stride, const double* panel,
                 int count, double* sums, int64_t sums_stride) {
  const auto add = rows == 1 ? add_product_rows<1> : add_product_rows<kProductRows>;
  add(weights, weights_stride, panel, count, sums, sums_stride);
}

template <int width>
struct CellOf {
  using type = Fixed<double, width>;
};

template <>
struct CellOf<1> {
  using type = double;
};

// One row of a narrow table.
template <int width>
using Cell = typename CellOf<width>::type;

// Every subset of eight rows is summed once into a table; a mask then costs one look-up per byte.
template <int width>
void add_subset_rows(const uint64_t* masks, int64_t mask_stride, int64_t n_masks,
                     const double* values, int64_t count, double* sums) {
  constexpr int kBytesAtOnce = width == 1 ? 8 : 4;  // As many tables as fit in L1.
  alignas(64) Cell<width> tables[kBytesAtOnce][256];
  for (int64_t first = 0; first < count; first += 8 * kBytesAtOnce) {
    for (int byte = 0; byte < kBytesAtOnce; ++byte) {
      Cell<width>* const table = tables[byte];
      table[0] = Cell<width>{};
#pragma GCC unroll 8
      for (int bit = 0; bit < 8; ++bit) {
        const auto row = load<Cell<width>>(values + (first + 8 * byte + bit) * width);
        for (int i = 0; i < 1 << bit; ++i) table[(1 << bit) + i] = table[i] + row;
      }
    }
    const auto* bytes = reinterpret_cast<const uint8_t*>(masks) + first / 8;
    for (int64_t m = 0; m < n_masks; ++m, bytes += 8 * mask_stride) {
      auto total = load<Cell<width>>(sums + m * width);
      for (int byte = 0; byte < kBytesAtOnce; byte += 4) {
        const uint32_t bits = load<uint32_t>(bytes + byte);
        total += (tables[byte][bits & 255] + tables[byte + 1][bits >> 8 & 255]) +
                 (tables[byte + 2][bits >> 16 & 255] + tables[byte + 3][bits >> 24]);
      }
      store(sums + m * width, total);
    }
  }
}

void add_subsets(const uint64_t* masks, int64_t mask_stride, int64_t n_masks, const double* values,
                 int64_t count, int width, double* sums) {
  const auto add = width == 1 ? add_subset_rows<1> : add_subset_rows<4>;
  add(masks, mask_stride, n_masks, values, count, sums);
}

void count_extremes(const double* sums, const double* squares, int64_t n_masks, int side,
                    const Studentizer* studentizer, double* greatest, FourColumns& columns) {
  using Four = Cell<4>;
  const auto larger = [](Four a, Four b) { return a > b ? a : b; };
  const auto offset = load<Four>(columns.offset), bar = load<Four>(columns.bar);
  const auto high = load<Four>(columns.high), low = load<Four>(columns.low);
  const auto [a, b, c, rounding] = studentizer ? *studentizer : Studentizer{};
  Fixed<int64_t, 4> less = {}, greater = {}, outdone = {};
  for (int64_t m = 0; m < n_masks; ++m) {
    Four value = load<Four>(sums + 4 * m) + offset;
    if (studentizer) {
      Four variance = a - c * value * value;
      if (squares) variance += b * load<Four>(squares + 4 * m);
      value = value * larger(value, -value) / (variance > rounding ? variance : Four{});
    }
    less -= value <= high, greater -= value >= low;
    Four most = side > 0 ? value : side < 0 ? -value : larger(value, -value);
    most = larger(most, __builtin_shufflevector(most, most, 0, 0, 2, 2));
    most = larger(most, __builtin_shufflevector(most, most, 0, 1, 1, 1));
    most = larger(most, greatest[m] - Four{});
    greatest[m] = most[3];
    outdone -= most >= bar;
  }
  store(columns.less, less), store(columns.greater, greater), store(columns.outdone, outdone);
}

int64_t count_bits(const uint64_t* words, int64_t count) {
  int64_t total = 0;
  for (int64_t i = 0; i < count; ++i) total += __builtin_popcountll(words[i]);
  return total;
}

void divide(double* values, int64_t count, double divisor) {
  for (int64_t i = 0; i < count; ++i) values[i] /= divisor;
}

template <class Term>
inline double add_terms(const double* values, int64_t count, Term term) {
  return add_up(count, [=]<class V>(V zero, int64_t i) { return term(load<V>(values + i), zero); });
}

double count_defined(const double* values, int64_t count) {
  return add_terms(values, count, [](auto x, auto zero) { return x == x ? zero + 1 : zero; });
}

double sum_defined(const double* values, int64_t count, double centre) {
  return add_terms(values, count, [=](auto x, auto zero) { return x == x ? x - centre : zero; });
}

double finite_distance(const double* values, int64_t count, double centre) {
  return add_terms(values, count, [=](auto x, auto zero) {
    const auto above = x - centre, below = centre - x, size = above > below ? above : below;
    return size < __builtin_inf() ? size : zero;
  });
}

double sum_squares(const double* values, int64_t count, double centre, double scale) {
  return add_terms(values, count, [=](auto x, auto zero) {
    const auto deviation = (x - centre) * scale;
    return deviation == deviation ? deviation * deviation : zero;
  });
}

double count_below(const double* values, int64_t count, double centre, double tolerance) {
  return add_terms(values, count, [=](auto x, auto zero) {
    return (x - centre < -tolerance ? zero + 0.5 : zero) +
           (x - centre <= tolerance ? zero + 0.5 : zero);
  });
}

// Few values are in a tail, so they are first marked, 64 to a word.
int64_t collect(const double* values, int64_t count, double sign, double edge, double* out) {
  constexpr int kWidth = kLanes<double>;
  static constexpr uint64_t kBits[] = {1, 2, 4, 8, 16, 32, 64, 128};
  int64_t size = 0, i = 0;
  for (; i + 64 <= count; i += 64) {
    U64 marks = {}, bits = load<U64>(kBits);
#pragma GCC unroll 16
    for (int k = 0; k < 64; k += kWidth, bits <<= kWidth) {
      marks |= bits & bit_cast<U64>(load<F64>(values + i + k) * sign <= edge);
    }
    uint64_t left = sum_lanes<uint64_t>(marks);
    do {  // Four at a time, whether or not there are so many, so that the loop is predictable.
      for (int k = 0; k < 4; ++k, left &= left - 1) {
        out[size] = values[i + __builtin_ctzll(left | uint64_t{1} << 63)] * sign;
        size += left != 0;
      }
    } while (left);
  }
  for (; i < count; ++i) {
    out[size] = values[i] * sign;
    size += values[i] * sign <= edge;
  }
  return size;
}

void select_pair(double* values, int count, int place, double* out) {
  constexpr int kWidth = kLanes<double>;
  for (int i = 0; i < kWidth; ++i) values[count + i] = __builtin_inf();
  F64 first = splat(-__builtin_inf()), second = first;
  for (int i = 0; i < count; i += kWidth) {
    const auto own = load<F64>(values + i);
    Vec<int64_t> below = {};
#pragma GCC unroll 4
    for (int j = 0; j < count; ++j) below -= splat(values[j]) < own;
    first = (below <= place) & (own > first) ? own : first;
    second = (below <= place + 1) & (own > second) ? own : second;
  }
  out[0] = max_lanes<double>(first);
  out[1] = max_lanes<double>(second);
}

}  // namespace
}  // namespace surescore::resampling

template <>
const surescore::resampling::Kernels&
surescore::kernels_for<surescore::resampling::Kernels, surescore::simd::kIsa>() {
  using namespace resampling;
  static constexpr Kernels table{
      sum_draws,   count_draws, sum,           dot,         add_multiple,
      mix,         kPanelWidth, add_product,   add_subsets, count_extremes,
      count_bits,  divide,      count_defined, sum_defined, finite_distance,
      sum_squares, count_below, collect,       select_pair};
  return table;
}
