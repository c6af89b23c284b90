// The tail of a sum over every choice of units, computed and not sampled.
#pragma once

#include <optional>

#include "resampling/draws.h"

namespace surescore::resampling {

// With strata, each keeps its number of chosen units. Without, any subset may be chosen.
struct Choice {
  const bool* chosen;
  std::optional<Offsets> strata;
};

enum class Side { kLess = -1, kBoth = 0, kGreater = 1 };

// The first two are within 1%. The last is what is known when the work allowed has run out.
enum class TailMethod { kSaddlepoint, kConvolution, kUpperBound };

// For each row of `values`, the log of a p-value and its method. Sums within a row's tolerance are
// tied. `most_work` bounds each convolution, in multiply-adds.
void log_p_values(const Matrix& values, const double* tolerances, const Choice& choice, Side side,
                  double most_work, double* logs, int64_t* methods);

}  // namespace surescore::resampling
