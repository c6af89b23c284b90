// A sum of chosen units, whose chances are tilted until the observed sum is a typical one.
#pragma once

#include <span>
#include <vector>

#include "resampling/tails.h"

namespace surescore::resampling {

struct Unit {
  double value;
  bool is_chosen;
  double odds = 0, chance = 0, rest = 0;  // Log odds of being chosen, its chance, and 1 less that.
  double weight() const { return chance * rest; }
};

struct Stratum {
  std::span<Unit> units;
  int64_t n_chosen;
  double doubt = 0, mean = 0;  // The sum of the weights, and the mean value under them.
};

struct TiltedSum {
  std::vector<Stratum> strata;
  bool keeps_counts;
  bool is_whole = false;  // Whether the values are whole numbers, with no common factor.
  double tolerance = 0;
  double slope = 0;  // The odds are this times the value, plus a constant for each stratum.
  double variance = 0;
  double log_chance = 0;  // Of the observed choice.
};

// The stratum's `doubt` and `mean`, from its units. The mean is 0 unless counts are kept.
void weigh(Stratum& stratum, bool keeps_counts);

// The value that has most of the weight, as 0 often does, or else the one nearest to the mean.
double typical_value(const Stratum& stratum);

// Bounds what the characteristic function adds to the tail, away from its central peak. The sum is
// `root` deviations from its mean.
double lumpiness(const TiltedSum& sum, double root);
inline constexpr double kMostLumpiness = 0.002;

struct Tail {
  double log;
  TailMethod method;
};

// The log of the number of choices whose sum is at least the observed one. The slope must not be
// negative. It reorders and shifts the units.
Tail count_by_convolution(TiltedSum& sum, double most_work);

}  // namespace surescore::resampling
