// Vector kernels for resampling. Each adds in one fixed order on every instruction set.
#pragma once

#include "runtime/random.h"

namespace surescore::resampling {

// The tally of a piece of at most this many units stays in the L1 cache.
inline constexpr int kPieceUnits = 16384;
inline constexpr int kColumnPadding = 8, kResamplesAtOnce = 4;
inline constexpr int kProductRows = 6;

// One resample's uniform draws from the units of a piece.
struct PieceDraws {
  Stream stream;
  int64_t count;
};

// Turns a sum s and a sum of squares q into t |t|, which is s |s| / (a + b q - c s^2). A
// denominator up to `rounding` is 0.
struct Studentizer {
  double a, b, c, rounding;
};

// Counts the statistics that are at most `high` and at least `low`, and how often this column or an
// earlier one is as extreme as `bar`. Each sum starts from `offset`.
struct FourColumns {
  double offset[4], high[4], low[4], bar[4];
  int64_t less[4], greater[4], outdone[4];
};

struct Kernels {
  // Adds to each resample's row of `sums` the rows that it draws from the `size` rows of `table`,
  // which is stored by column, each padded with zeros to a multiple of kColumnPadding. It takes up
  // to kResamplesAtOnce resamples.
  void (*sum_draws)(const PieceDraws*, int resamples, int size, const double* table, int columns,
                    double* sums);

  // How often each of `size` rows comes up in those same draws.
  void (*count_draws)(const PieceDraws&, int size, double* counts);

  double (*sum)(const double* values, int64_t count);
  double (*dot)(const double* a, const double* b, int64_t count);
  void (*add_multiple)(double factor, const double* values, int64_t count, double* sums);

  // p * a + q * b, plus a trace that keeps slow subnormal numbers away. `out` may be `a`.
  void (*mix)(float p, const float* a, float q, const float* b, int64_t count, float* out);

  // sums[r][c] += weights[r][i] * panel[i][c] over `count` values of i, for each c below
  // `panel_width`. `rows` is 1 or kProductRows.
  int panel_width;
  void (*add_product)(int rows, const double* weights, int64_t weights_stride, const double* panel,
                      int count, double* sums, int64_t sums_stride);

  // Adds to each mask's sums those of the `count` rows of `values` whose bit is set. `width` is 1
  // or 4, and `count` a multiple of 64.
  void (*add_subsets)(const uint64_t* masks, int64_t mask_stride, int64_t n_masks,
                      const double* values, int64_t count, int width, double* sums);

  // `sums` and `squares` are [n_masks, 4], and `greatest` holds each mask's most extreme statistic.
  void (*count_extremes)(const double* sums, const double* squares, int64_t n_masks, int side,
                         const Studentizer*, double* greatest, FourColumns&);

  int64_t (*count_bits)(const uint64_t* words, int64_t count);

  void (*divide)(double* values, int64_t count, double divisor);

  // Passes over a bootstrap distribution, which skip NaN.
  double (*count_defined)(const double* values, int64_t count);
  double (*sum_defined)(const double* values, int64_t count, double centre);
  double (*finite_distance)(const double* values, int64_t count, double centre);  // Summed.
  double (*sum_squares)(const double* values, int64_t count, double centre, double scale);
  // A value within `tolerance` of the centre counts half.
  double (*count_below)(const double* values, int64_t count, double centre, double tolerance);
  // Copies each sign * value that is at most `edge`, and counts them. It may write one more.
  int64_t (*collect)(const double* values, int64_t count, double sign, double edge, double* out);
  // The values at places `place` and `place + 1` in sorted order. It takes quadratic time without
  // a branch, which suits a few dozen. It may overwrite kColumnPadding places past `count`.
  void (*select_pair)(double* values, int count, int place, double* out);
};

}  // namespace surescore::resampling
