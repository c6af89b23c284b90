#include "resampling/tails.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "resampling/tilt.h"
#include "runtime/threads.h"

namespace surescore::resampling {

void weigh(Stratum& stratum, bool keeps_counts) {
  double doubt = 0, total = 0;
  for (const Unit& unit : stratum.units)
    doubt += unit.weight(), total += unit.weight() * unit.value;
  stratum.doubt = doubt;
  stratum.mean = keeps_counts && doubt > 0 ? total / doubt : 0;
}

double typical_value(const Stratum& stratum) {
  double leader = 0, lead = 0, nearest = INFINITY, weight = 0;
  for (const Unit& unit : stratum.units) {  // Boyer and Moore's vote.
    lead += unit.value == leader ? unit.weight() : -unit.weight();
    leader = lead < 0 ? unit.value : leader;
    lead = std::abs(lead);
    if (std::abs(unit.value - stratum.mean) < std::abs(nearest - stratum.mean))
      nearest = unit.value;
  }
  for (const Unit& unit : stratum.units) weight += (unit.value == leader) * unit.weight();
  return 2 * weight > stratum.doubt || std::isinf(nearest) ? leader : nearest;
}

namespace {

constexpr double kLn2 = std::numbers::ln2;

// Scales the values to whole numbers, if they are within `rounding` of a lattice that is not fine.
bool make_whole(std::span<Unit> units, double rounding) {
  constexpr double kMostSteps = 1e4;
  double steps = 1;  // In the largest value, which is 1.
  for (const Unit& unit : units) {
    // The denominators of a continued fraction are the best multiples to try.
    const double place = std::abs(unit.value) * steps;
    double multiple = 1, earlier = 0, rest = place;
    while (std::abs(place * multiple - std::rint(place * multiple)) > rounding * steps * multiple) {
      rest = 1 / (rest - std::floor(rest));
      earlier = std::exchange(multiple, std::floor(rest) * multiple + earlier);
      if (!(steps * multiple <= kMostSteps)) return false;
    }
    steps *= multiple;
  }
  for (Unit& unit : units) unit.value = std::rint(unit.value * steps);
  return true;
}

double plain_chance(const TiltedSum& sum, const Stratum& stratum) {
  return sum.keeps_counts ? static_cast<double>(stratum.n_chosen) / stratum.units.size() : 0.5;
}

void set_odds(Unit& unit, double odds) {
  const double ratio = std::exp(-std::abs(odds)), likelier = 1 / (1 + ratio);
  const double both[] = {likelier, ratio * likelier};
  unit.odds = odds, unit.chance = both[odds < 0], unit.rest = both[odds >= 0];
}

// What moving the slope and the strata's odds by `length` times a step adds to the log likelihood.
double gain_of(const TiltedSum& sum, double step, std::span<const double> shifts, double length) {
  const auto loss = [](double odds) {
    return std::max(-odds, 0.0) + std::log1p(std::exp(-std::abs(odds)));
  };
  double gain = sum.is_whole ? -length * step / 2 : 0;
  for (size_t s = 0; s < shifts.size(); ++s) {
    for (const Unit& unit : sum.strata[s].units) {
      const double change = length * (step * (unit.value - sum.strata[s].mean) + shifts[s]);
      const double sign = unit.is_chosen ? 1 : -1;
      gain += loss(sign * unit.odds) - loss(sign * (unit.odds + change));
    }
  }
  return gain;
}

// A logistic regression of the choice on the values, by Newton's method. On a lattice, the expected
// sum is to fall half a step short. Returns whether it converged; with no steps, it is untilted.
bool tilt(TiltedSum& sum, int most_steps) {
  sum.slope = 0;
  bool is_uneven = false;
  for (Stratum& stratum : sum.strata) {
    const double chance = plain_chance(sum, stratum), odds = std::log(chance / (1 - chance));
    for (Unit& unit : stratum.units) unit.odds = odds, unit.chance = chance, unit.rest = 1 - chance;
    is_uneven |= std::abs(odds) > 0.25;
  }
  std::vector<double> shifts(sum.strata.size());
  bool has_converged = false;
  for (int number = 0;; ++number) {
    check_interrupt();
    double gap = sum.is_whole ? -0.5 : 0, gain = 0, doubt = 0, variance = 0;
    for (size_t s = 0; s < shifts.size(); ++s) {
      Stratum& stratum = sum.strata[s];
      weigh(stratum, sum.keeps_counts);
      double misses = 0;
      for (const Unit& unit : stratum.units) {
        const double miss = unit.is_chosen * unit.rest - !unit.is_chosen * unit.chance;
        const double value = unit.value - stratum.mean;
        misses += miss, gap += miss * value, variance += unit.weight() * value * value;
      }
      shifts[s] = sum.keeps_counts && stratum.doubt > 0 ? misses / stratum.doubt : 0;
      gain += shifts[s] * misses, doubt += stratum.doubt;
    }
    sum.variance = variance;
    const double step = variance > 0 ? gap / variance : 0;
    gain += step * gap;
    has_converged = gain <= 1e-12;
    if (has_converged || number == most_steps || !std::isfinite(gain)) break;
    // A full step can overshoot where few units are in doubt.
    double damping = 1 / std::sqrt(std::max(gain / (4 * doubt), 1.0));
    // Chances that start far from a half can overshoot so far that they never come back.
    if (is_uneven) {
      while (damping * gain > 1e-6 && gain_of(sum, step, shifts, damping) < damping * gain / 4) {
        damping /= 2;
      }
    }
    sum.slope += damping * step;
    for (size_t s = 0; s < shifts.size(); ++s) {
      const Stratum& stratum = sum.strata[s];
      for (Unit& unit : stratum.units) {
        set_odds(unit, unit.odds + damping * (step * (unit.value - stratum.mean) + shifts[s]));
      }
    }
  }
  double product = 1;  // Spares a logarithm for each unit.
  sum.log_chance = 0;
  for (const Stratum& stratum : sum.strata) {
    for (const Unit& unit : stratum.units) {
      sum.log_chance += std::min((2 * unit.is_chosen - 1) * unit.odds, 0.0);
      product *= std::max(unit.chance, unit.rest);
      if (product < 1e-200) sum.log_chance += std::log(std::exchange(product, 1));
    }
  }
  sum.log_chance += std::log(product);
  return has_converged;
}

double log_normal_tail(double z) {
  if (z < 30) return std::log(std::erfc(z / std::numbers::sqrt2) / 2);
  return -z * z / 2 - std::log((z + 1 / z) * std::sqrt(2 * std::numbers::pi));
}

// Skovgaard's (1987) approximation in Barndorff-Nielsen's form. It needs many units in doubt, none
// of which dominates, and a sum that is not lumpy.
std::optional<double> by_saddlepoint(const TiltedSum& sum) {
  constexpr double kLeastDoubt = 9, kMostBend = 0.012;
  const double most_kurtosis = sum.is_whole ? 0.15 : 0.3;  // A lattice adds an error of its own.
  const double deviation = std::sqrt(sum.variance);
  double skew = 0, kurtosis = 0, fourth = 0, eighth = 0, scarcity = 0, ratio = 0;
  double distance = sum.log_chance - (sum.is_whole ? sum.slope / 2 : 0);
  for (const Stratum& stratum : sum.strata) {
    for (const Unit& unit : stratum.units) {
      const double z = (unit.value - stratum.mean) / deviation, power = z * z * z * z;
      const double weight = unit.weight();
      skew += weight * (unit.rest - unit.chance) * z * z * z;
      kurtosis += weight * (1 - 6 * weight) * power;
      fourth += weight * power, eighth += weight * power * power;
    }
    const double chance = plain_chance(sum, stratum), size = stratum.units.size();
    distance -= size * (chance * std::log(chance) + (1 - chance) * std::log1p(-chance));
    if (sum.keeps_counts) ratio += std::log(stratum.doubt / (size * chance * (1 - chance))) / 2;
    scarcity += kLeastDoubt / stratum.doubt;
  }
  if (!(scarcity <= 1 && fourth <= most_kurtosis && eighth <= most_kurtosis * most_kurtosis)) {
    return {};
  }
  // A large value that the tilt has settled makes the sum lumpy, though it is not in doubt. It
  // shows in a distance that the cumulants at the tilt do not account for.
  const double root = std::copysign(std::sqrt(2 * std::max(distance, 0.0)), sum.slope);
  const double local = sum.slope * deviation, square = local * local;
  const double excess = root * root - square * (1 - skew * local / 3 + kurtosis * square / 12);
  const double bend = 1 / square - local / (root * root * root);
  if (!(std::abs(excess) < 0.2 || std::abs(bend) <= kMostBend)) return {};
  if (lumpiness(sum, std::abs(root)) > kMostLumpiness) return {};
  if (std::abs(root) < 0.05) return log_normal_tail(root + skew / 6);
  ratio += std::log((sum.is_whole ? 2 * std::sinh(sum.slope / 2) : sum.slope) * deviation / root);
  return log_normal_tail(root + ratio / root);
}

// One thread's working space.
class Tails {
 public:
  Tails(const Choice& choice, int64_t size, double log_choices, double most_work)
      : choice_(choice), size_(size), log_choices_(log_choices), most_work_(most_work) {}

  Tail p_value(const double* values, double tolerance, Side side) {
    if (side != Side::kBoth) return upper(values, static_cast<int>(side), tolerance);
    double excess = 0;
    for (const Stratum& stratum : fill(values, 1).strata) {
      const double chance = plain_chance(sum_, stratum);
      for (const Unit& unit : stratum.units) excess += (unit.is_chosen - chance) * unit.value;
    }
    const double sign = excess < 0 ? -1 : 1;
    Tail found = upper(values, sign, tolerance);
    if (found.log > -kLn2 && choice_.strata) {  // Under skew, the mean's far side can be smaller.
      const Tail other = upper(values, -sign, tolerance);
      found = {std::min(found.log, other.log), std::max(found.method, other.method)};
    }
    return {found.log + kLn2, found.method};
  }

 private:
  TiltedSum& fill(const double* values, double sign) {
    units_.clear();
    units_.reserve(size_);
    sum_.strata.clear();
    sum_.keeps_counts = choice_.strata.has_value();
    if (!choice_.strata) {  // To choose a negative value is to leave out its opposite.
      for (int64_t i = 0; i < size_; ++i) {
        if (values[i] == 0) continue;
        units_.push_back({std::abs(values[i]), choice_.chosen[i] == (sign * values[i] > 0)});
      }
      sum_.strata.push_back({units_, 0});
      return sum_;
    }
    for (size_t s = 0; s + 1 < choice_.strata->size(); ++s) {
      const int64_t begin = (*choice_.strata)[s], end = (*choice_.strata)[s + 1];
      const int64_t n_chosen = std::count(choice_.chosen + begin, choice_.chosen + end, true);
      if (n_chosen == 0 || n_chosen == end - begin) continue;  // It has nothing to exchange.
      for (int64_t i = begin; i < end; ++i) {
        units_.push_back({sign * (values[i] - values[begin]), choice_.chosen[i]});
      }
      sum_.strata.push_back({std::span(units_).last(end - begin), n_chosen});
    }
    return sum_;
  }

  Tail upper(const double* values, double sign, double tolerance) {
    TiltedSum& sum = fill(values, sign);
    double largest = 0;
    for (const Unit& unit : units_) largest = std::max(largest, std::abs(unit.value));
    if (!(largest > 0 && std::isfinite(largest))) return {0, TailMethod::kConvolution};
    for (Unit& unit : units_) unit.value /= largest;
    sum.tolerance = std::max(1e-14, tolerance / largest);
    sum.is_whole = make_whole(units_, sum.tolerance * std::min(1.0, 4 / std::sqrt(units_.size())));
    if (sum.is_whole) sum.tolerance = 0.5;
    if (tilt(sum, 100)) {
      if (const auto log = by_saddlepoint(sum)) return {*log, TailMethod::kSaddlepoint};
    }
    if (!(sum.slope > 0)) tilt(sum, 0);
    const Tail found = count_by_convolution(sum, most_work_);
    return {found.log - (sum.keeps_counts ? log_choices_ : units_.size() * kLn2), found.method};
  }

  const Choice& choice_;
  const int64_t size_;
  const double log_choices_, most_work_;
  std::vector<Unit> units_;
  TiltedSum sum_;
};

}  // namespace

void log_p_values(const Matrix& values, const double* tolerances, const Choice& choice, Side side,
                  double most_work, double* logs, int64_t* methods) {
  double log_choices = 0;
  for (size_t s = 0; choice.strata && s + 1 < choice.strata->size(); ++s) {
    const int64_t begin = (*choice.strata)[s], size = (*choice.strata)[s + 1] - begin;
    const int64_t count = std::count(choice.chosen + begin, choice.chosen + begin + size, true);
    for (int64_t i = 0; i < std::min(count, size - count); ++i) {
      log_choices += std::log((size - i) / (i + 1.0));
    }
  }
  const int64_t grain = std::clamp<int64_t>(values.rows / (16 * num_threads()), 1, 16);
  parallel_for(values.rows, grain, [&](int64_t row, int64_t end) {
    Tails tails(choice, values.columns, log_choices, most_work);
    for (; row < end; ++row) {
      const Tail found = tails.p_value(values.data + row * values.columns, tolerances[row], side);
      logs[row] = std::min(found.log, 0.0);
      methods[row] = static_cast<int64_t>(found.method);
    }
  });
}

}  // namespace surescore::resampling
