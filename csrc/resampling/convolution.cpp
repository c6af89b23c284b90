// The tail of a sum that is too lumpy for a saddlepoint.
//
// The sums of the largest values are listed exactly. The other values are rounded to a grid and
// convolved, and the two parts meet at the observed sum. Moving that threshold by what the rounding
// could have added gives two bounds. The list grows and the grid gets finer until they agree.
// If the rounded part is smooth, its errors cancel, and one coarse grid will do.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "resampling/kernels.h"
#include "resampling/tilt.h"
#include "runtime/dispatch.h"
#include "runtime/threads.h"

namespace surescore::resampling {
namespace {

constexpr double kWidest = 0.018;  // The gap between the bounds, as a share of their middle.
constexpr int kBlock = 32;
constexpr double kNegligible = 1e-14;
constexpr int64_t kMostStates = 1 << 20, kMostCells = 1 << 24;
constexpr double kWorkPerState = 50, kWorkPerRow = 100;

struct Range {
  int64_t least = 0, most = 0;
};

// Units of one stratum that have one value.
struct Group {
  const Unit* unit;
  int64_t size, n_chosen;
  // How many units can have been chosen once it is added, coming from either end.
  Range forwards, backwards;

  double best() const { return ((unit->value > 0) * size - n_chosen) * unit->value; }
};

// The binomial chances that `first` or more of a group are chosen.
struct Binomial {
  int64_t first;
  std::vector<double> chances;

  void set(const Group& group, double negligible) {
    const double odds = group.unit->chance / group.unit->rest, size = group.size;
    first = std::min<int64_t>(group.size, (size + 1) * group.unit->chance);
    double chance = 1, total = 0;
    for (double next; first > 0 && (next = chance * first / (size - first + 1) / odds) > negligible;
         --first) {
      chance = next;
    }
    chances.clear();
    for (int64_t k = first; k <= group.size && chance > negligible; ++k) {
      chances.push_back(chance);
      total += chance;
      chance *= odds * (size - k) / (k + 1);
    }
    for (double& one : chances) one /= total;
  }
};

// Its sum is less the observed one, so that the data ties with itself without any rounding.
struct State {
  int64_t count;
  double sum, chance;
  bool operator<(const State& other) const {
    return count != other.count ? count < other.count : sum < other.sum;
  }
};

// Part of the sum, as states in order.
struct List {
  std::vector<State> states{{0, 0, 1}};
  double log_scale = 0;
  double best = 0;  // The greatest sum that its groups could have.
};

// Part of the sum on a grid, with a row of cells for each count.
struct Grid {
  struct Row {
    int64_t first, size, place;  // Its first cell, and where that is stored.
  };
  int64_t first_count = 0;
  std::vector<Row> rows{{0, 1, 0}};
  std::vector<float> cells{1};
};

// A row that is added to another, from cell `begin` to cell `end` of it.
struct Source {
  int64_t begin, end;
  const float* cells;
  float chance;
};

struct Bounds {
  double low = 0, high = 0, log_scale = 0;
};

class Convolution {
 public:
  Convolution(TiltedSum& sum, double most_work)
      : sum_(sum), step_(sum.keeps_counts), work_left_(most_work) {
    int64_t before = 0, total = 0;
    for (const Stratum& stratum : sum.strata) total += stratum.n_chosen;
    for (Stratum& stratum : sum.strata) {
      if (sum.keeps_counts) centre(stratum);
      std::ranges::sort(stratum.units, {}, [](const Unit& unit) {
        return std::pair(std::abs(unit.value), unit.value);
      });
      const int64_t size = std::ssize(stratum.units), through = before + stratum.n_chosen;
      double expected = 0, doubt = stratum.doubt;  // Of the count, in the units still to come.
      for (const Unit& unit : stratum.units) expected += unit.chance;
      for (int64_t begin = 0, end = 0; begin < size; begin = end) {
        const Unit& unit = stratum.units[begin];
        int64_t n_chosen = 0;
        for (; end < size && stratum.units[end].value == unit.value; ++end) {
          n_chosen += stratum.units[end].is_chosen;
        }
        expected -= (end - begin) * unit.chance, doubt -= (end - begin) * unit.weight();
        const double reach = 5 * std::sqrt(std::max(doubt, 0.0)) + 8;
        const int64_t most = step_ * std::min<double>(expected + reach, size - end);
        const int64_t least = step_ * std::max(expected - reach, 0.0);
        groups_.push_back({&unit,
                           end - begin,
                           n_chosen,
                           {through - most, through - least},
                           {total - before - step_ * begin, total - before}});
        best_ += groups_.back().best();
      }
      before = through;
    }
    n_chosen_ = total;
  }

  Tail count() {
    Tail found{-sum_.log_chance, TailMethod::kUpperBound};  // Chernoff's.
    const double hazard = sum_.slope + 0.8 / std::sqrt(sum_.variance);
    double blur = kWidest / (8 * hazard);
    List large;
    int64_t split = std::ssize(groups_);
    for (int64_t most = 256 << 2 * step_; work_left_ > 0 && blur > 0; most *= 4) {
      most = std::min(most, kMostStates);
      while (split > 0 && add(large, groups_[split - 1], groups_[split - 1].backwards, most))
        --split;
      const auto rest = std::span(groups_).first(split);
      auto bounds = by_listing(rest, large, most);
      if (!bounds) bounds = on_grid(rest, large, blur);
      if (!bounds && most == kMostStates) break;
      if (!bounds) continue;
      if (!(bounds->high > 0)) break;
      const double log_scale = bounds->log_scale + large.log_scale - sum_.log_chance;
      const double middle = (bounds->low + bounds->high) / 2;
      const double gap = (bounds->high - bounds->low) / middle;
      if (gap <= kWidest) return {std::log(middle) + log_scale, TailMethod::kConvolution};
      found.log = std::min(found.log, std::log(bounds->high) + log_scale);
      blur *= std::clamp(0.7 * kWidest / gap, 0.1, 0.5);
    }
    return found;
  }

 private:
  // A fixed count makes a shift harmless. This one keeps ties and whole numbers as they are.
  static void centre(Stratum& stratum) {
    const double middle = typical_value(stratum);
    for (Unit& unit : stratum.units) unit.value -= middle;
  }

  // Returns false, and changes nothing, if that would make over `most` states or too much work.
  bool add(List& list, const Group& group, Range counts, int64_t most) {
    check_interrupt();
    binomial_.set(group, kNegligible);
    const double value = group.unit->value, best = list.best + group.best();
    const double least = best - best_ * (1 + 1e-9) - 2 * sum_.tolerance;  // Or it cannot get there.
    const auto ways = std::ssize(binomial_.chances);
    if (std::ssize(list.states) * ways > 16 * most) return false;
    next_.clear();
    std::vector<size_t> ends{0};
    for (int64_t j = 0, k = binomial_.first; j < ways; ++j, ++k) {
      for (const State& old : list.states) {
        const State state{old.count + step_ * k, old.sum + (k - group.n_chosen) * value,
                          old.chance * binomial_.chances[j]};
        if (state.count >= counts.least && state.count <= counts.most && state.sum >= least &&
            state.chance > kNegligible) {
          next_.push_back(state);
        }
      }
      ends.push_back(next_.size());
      if (std::ssize(next_) > 4 * kMostStates) return false;
    }
    if ((work_left_ -= kWorkPerState * next_.size()) < 0) return false;
    for (int64_t width = 1; width < ways; width *= 2) {
      for (int64_t j = 0; j + width < ways; j += 2 * width) {
        std::inplace_merge(next_.begin() + ends[j], next_.begin() + ends[j + width],
                           next_.begin() + ends[std::min(j + 2 * width, ways)]);
      }
    }
    int64_t size = 0;
    double total = 0;
    for (const State& state : next_) {
      total += state.chance;
      if (size && state.count == next_[size - 1].count &&
          state.sum - next_[size - 1].sum <= sum_.tolerance / 16) {
        next_[size - 1].chance += state.chance;
      } else {
        next_[size++] = state;
      }
    }
    if (size > most) return false;
    next_.resize(size);
    for (State& state : next_) state.chance /= total;
    std::swap(list.states, next_);
    list.log_scale += std::log(total), list.best = best;
    return true;
  }

  static std::span<const State> with_count(std::span<const State> states, int64_t count) {
    const auto found = std::ranges::equal_range(states, count, {}, &State::count);
    return {found.begin(), found.end()};
  }

  // Undoes the tilt on the pairs of states that reach the observed sum, give or take `band`. Each
  // small state is spread over `width`.
  template <class Small>
  Bounds join(const List& large, Small small_with_count, double band, double width,
              double log_scale) const {
    Bounds bounds{0, 0, log_scale};
    std::vector<double> beyond;  // The chance from each state on, untilted relative to that state.
    for (std::span<const State> left = large.states; !left.empty();) {
      const auto own = with_count(left, left[0].count);
      const std::span<const State> small = small_with_count(n_chosen_ - left[0].count);
      left = left.subspan(own.size());
      beyond.resize(small.size());
      double gap = 0, decay = 1, total = 0;
      for (int64_t i = std::ssize(small) - 1; i >= 0; --i) {
        const double next = i + 1 < std::ssize(small) ? small[i + 1].sum - small[i].sum : 0;
        if (std::abs(next - gap) > 1e-6 * gap) decay = std::exp(-sum_.slope * (gap = next));
        beyond[i] = total = small[i].chance + decay * total;
      }
      for (const auto& [out, edge] : {std::pair(&bounds.low, band), {&bounds.high, -band}}) {
        size_t i = small.size();
        for (const State& state : own) {
          const double needed = -state.sum;
          while (i > 0 && small[i - 1].sum >= needed - sum_.tolerance + edge) --i;
          if (i == small.size()) continue;
          const double excess = small[i].sum - needed;
          const double share = width && i ? (excess + sum_.tolerance) / width - 0.5 : 0;
          *out +=
              state.chance * (beyond[i] + share * small[i].chance) * std::exp(-sum_.slope * excess);
        }
      }
    }
    return bounds;
  }

  std::optional<Bounds> by_listing(std::span<const Group> groups, const List& large, int64_t most) {
    List small;
    for (const Group& group : groups) {
      if (!add(small, group, group.forwards, most)) return {};
    }
    const auto row = [&](int64_t count) { return with_count(small.states, count); };
    return join(large, row, 0, 0, small.log_scale);
  }

  // `blur` is the standard deviation that rounding is meant to have.
  std::optional<Bounds> on_grid(std::span<const Group> groups, const List& large, double blur) {
    const auto [bulk, n_merged] = find_bulk(groups);
    const TiltedSum all = part(groups);
    const bool is_coarse = is_smooth(all);
    if (is_coarse) blur = 0.05 / (sum_.slope + 2 / std::sqrt(all.variance));
    const auto rounded = groups.subspan(n_merged);
    double doubt = 0, log_scale = 0;
    for (const Group& group : rounded) doubt += group.size * group.unit->weight();
    double width = blur / std::sqrt(doubt / 12 + 0.125);
    if (n_merged) width = std::min(width, std::sqrt(bulk.variance) / 8);
    if (sum_.is_whole && width < 2) width = 1;
    Grid grid;
    if (n_merged && !fill(grid, bulk, groups[n_merged - 1].forwards, width)) return {};
    double origin = 0, variance = 0, covariance = 0, mean = 0;
    for (const Group& group : groups) {
      origin -= group.n_chosen * group.unit->value;
      mean += (group.size * group.unit->chance - group.n_chosen) * group.unit->value;
    }
    for (const Group& group : rounded) {
      const double cells = std::rint(group.unit->value / width);
      const double error = group.unit->value - cells * width;
      origin += group.size * group.unit->chance * error;
      variance += group.size * group.unit->weight() * error * error;
      covariance += group.size * group.unit->weight() * error * cells * width;
      if (std::abs(cells) * group.size > 1e15 / groups_.size()) return {};
      if ((cells != 0 || step_) && !add(grid, group, static_cast<int64_t>(cells))) return {};
      if (step_ && grid.rows.size() == 1) log_scale += normalise(grid);
    }
    double band = sum_.is_whole && width == 1 ? 0 : 3 * std::sqrt(variance + width * width / 8);
    if (is_coarse) {  // A stretch gives the sum back the variance that rounding changed.
      const double stretch = (covariance + variance / 2) / all.variance;
      origin -= stretch * (mean - origin), width *= 1 + stretch, band = 0;
    }
    const auto row = [&](int64_t count) {
      next_.clear();
      if (const auto at = count - grid.first_count; at >= 0 && at < std::ssize(grid.rows)) {
        const auto [first, size, place] = grid.rows[at];
        next_.resize(size);
        for (int64_t i = 0; i < size; ++i) {
          next_[i] = {count, origin + (first + i) * width, grid.cells[place + i]};
        }
      }
      return std::span<const State>(next_);
    };
    return join(large, row, band, is_coarse ? width : 0, log_scale);
  }

  // Each stratum that closes would otherwise take a share of the chance with it.
  static double normalise(Grid& grid) {
    const auto cells = std::span(grid.cells).subspan(grid.rows[0].place, grid.rows[0].size);
    double total = 1e-30;
    for (const float cell : cells) total += cell;
    for (float& cell : cells) cell = static_cast<float>(cell / total);
    return std::log(total);
  }

  bool add(Grid& grid, const Group& group, int64_t shift) {
    check_interrupt();
    const double negligible = 1e-4 / groups_.size();
    binomial_.set(group, negligible / 1000);
    const int64_t first = binomial_.first, last = first + std::ssize(binomial_.chances) - 1;
    const int64_t last_count = grid.first_count + std::ssize(grid.rows) - 1;
    spare_.first_count = std::max(grid.first_count + step_ * first, group.forwards.least);
    spare_.rows.clear();
    int64_t used = 0;
    for (int64_t count = spare_.first_count;
         count <= std::min(last_count + step_ * last, group.forwards.most); ++count) {
      sources_.clear();
      int64_t begin = INT64_MAX, end = INT64_MIN;
      const int64_t most = step_ ? std::min(last, count - grid.first_count) : last;
      for (int64_t k = step_ ? std::max(first, count - last_count) : first; k <= most; ++k) {
        const Grid::Row& row = grid.rows[count - step_ * k - grid.first_count];
        if (!row.size) continue;
        const int64_t at = row.first + k * shift;
        sources_.push_back({at, at + row.size, &grid.cells[row.place],
                            static_cast<float>(binomial_.chances[k - first])});
        begin = std::min(begin, at), end = std::max(end, at + row.size);
        work_left_ -= row.size + kWorkPerRow;
      }
      if (end < begin) begin = end = 0;
      int64_t size = end - begin;
      if (used + size > kMostCells || (work_left_ -= size / 2) < 0) return false;
      if (std::ssize(spare_.cells) < used + size) spare_.cells.resize(used + size);
      float* const out = spare_.cells.data() + used;
      if (size) add_sources(begin, end, out);
      const auto faint = static_cast<float>(negligible / (size + 1));
      int64_t skipped = 0;
      while (skipped + kBlock <= size && is_below(out + skipped, faint)) skipped += kBlock;
      while (skipped + kBlock <= size && is_below(out + size - kBlock, faint)) size -= kBlock;
      while (skipped < size && out[skipped] < faint) ++skipped;
      if (size == skipped && spare_.rows.empty()) {
        ++spare_.first_count;
      } else {
        spare_.rows.push_back({begin + skipped, size - skipped, used + skipped});
        used += size;
      }
    }
    while (!spare_.rows.empty() && !spare_.rows.back().size) spare_.rows.pop_back();
    std::swap(grid, spare_);
    return true;
  }

  static bool is_below(const float* cells, float edge) {
    int count = 0;
    for (int i = 0; i < kBlock; ++i) count += cells[i] < edge;
    return count == kBlock;
  }

  // Most rows have two sources, which take one pass between them.
  void add_sources(int64_t begin, int64_t end, float* out) {
    if (sources_.size() == 1) sources_.push_back({end, end, nullptr, 0});
    const auto [a, b] =
        std::minmax(sources_[0], sources_[1], [](auto& x, auto& y) { return x.begin < y.begin; });
    int64_t at = begin;
    for (const int64_t edge : {a.begin, std::min(a.end, b.begin), b.begin, std::min(a.end, b.end),
                               std::max(a.end, b.end), end}) {
      if (edge <= at) continue;
      float* const part = out + (at - begin);
      const bool in_a = at >= a.begin && at < a.end, in_b = at >= b.begin && at < b.end;
      const float* const first = in_a   ? a.cells + (at - a.begin)
                                 : in_b ? b.cells + (at - b.begin)
                                        : part;
      mix_(in_a * a.chance, first, in_b * b.chance, in_b ? b.cells + (at - b.begin) : first,
           edge - at, part);
      at = edge;
    }
    for (const Source& other : std::span(sources_).subspan(2)) {
      float* const part = out + (other.begin - begin);
      mix_(1, part, other.chance, other.cells, other.end - other.begin, part);
    }
  }

  // The part of the sum that the first groups make.
  TiltedSum part(std::span<const Group> groups) const {
    TiltedSum found{{}, sum_.keeps_counts, sum_.is_whole};
    size_t left = 0;
    for (const Group& group : groups) left += group.size;
    for (size_t s = 0; left > 0; left -= found.strata[s++].units.size()) {
      const std::span<Unit> units = sum_.strata[s].units;
      Stratum& stratum =
          found.strata.emplace_back(Stratum{units.first(std::min(left, units.size())), 0});
      weigh(stratum, sum_.keeps_counts);
      for (const Unit& unit : stratum.units) {
        found.variance += unit.weight() * (unit.value - stratum.mean) * (unit.value - stratum.mean);
      }
    }
    return found;
  }

  // Each stratum would take a transform, and small ones are never smooth.
  bool is_smooth(const TiltedSum& part) const {
    const auto has_doubt = [](const Stratum& stratum) { return stratum.doubt > 4; };
    return part.variance > 0 && std::ranges::all_of(part.strata, has_doubt) &&
           lumpiness(part, 1 + sum_.slope * std::sqrt(part.variance)) <= kMostLumpiness;
  }

  // The first groups, and how many they are, if they are so many and so alike that their sum is
  // nearly normal. That keeps the work from growing faster than the units do.
  std::pair<TiltedSum, size_t> find_bulk(std::span<const Group> groups) const {
    constexpr double kMostKurtosis = 0.008, kMostShare = 0.02;
    const std::span<Unit> units = sum_.strata[0].units;
    double doubt = 0, first = 0, second = 0, fourth = 0;
    size_t n_groups = 0;
    for (size_t g = 0, seen = 0; g < groups.size() && seen < units.size(); ++g) {
      const double value = groups[g].unit->value, square = value * value;
      const double weight = groups[g].size * groups[g].unit->weight();
      doubt += weight, first += weight * value, second += weight * square;
      fourth += weight * square * square, seen += groups[g].size;
      const double variance = second - step_ * first * first / doubt;
      if (fourth < kMostKurtosis * variance * variance && square < kMostShare * variance) {
        n_groups = g + 1;
      }
    }
    const TiltedSum bulk = part(groups.first(n_groups));
    return {bulk, is_smooth(bulk) ? n_groups : 0};
  }

  // Edgeworth's series to its first correction, in the count u and in what that leaves of the sum.
  bool fill(Grid& grid, const TiltedSum& bulk, Range counts, double width) {
    constexpr double kReach = 5.5;
    const double root_tau = std::sqrt(2 * std::numbers::pi);
    const Stratum& stratum = bulk.strata[0];
    const double deviation = std::sqrt(bulk.variance), spread = std::sqrt(stratum.doubt);
    double mean_count = 0, mean = 0, uuu = 0, uuv = 0, uvv = 0, vvv = 0;
    for (const Unit& unit : stratum.units) {
      const double u = step_ / spread, v = (unit.value - stratum.mean) / deviation;
      const double third = unit.weight() * (unit.rest - unit.chance);
      mean_count += step_ * unit.chance, mean += unit.chance * unit.value;
      uuu += third * u * u * u, uuv += third * u * u * v;
      uvv += third * u * v * v, vvv += third * v * v * v;
    }
    grid = {std::max<int64_t>(counts.least, mean_count - kReach * spread), {}, {}};
    const int64_t last = std::min<int64_t>(counts.most, mean_count + kReach * spread);
    const double size = std::ceil(2 * kReach * deviation / width);
    const double cells = size * (last - grid.first_count + 1);
    if (cells > kMostCells || (work_left_ -= kWorkPerState * cells) < 0) return false;
    for (int64_t count = grid.first_count; count <= last; ++count) {
      const double u = (count - mean_count) / spread;
      const double centre = mean + (count - mean_count) * stratum.mean;
      const double height = width / (deviation * root_tau) / (step_ ? spread * root_tau : 1);
      const auto first = static_cast<int64_t>((centre - kReach * deviation) / width);
      grid.rows.push_back({first, static_cast<int64_t>(size), std::ssize(grid.cells)});
      for (int64_t i = 0; i < size; ++i) {
        const double v = ((first + i) * width - centre) / deviation;
        const double skew = (uuu * u * (u * u - 3) + vvv * v * (v * v - 3)) / 6 +
                            (uuv * (u * u - 1) * v + uvv * u * (v * v - 1)) / 2;
        grid.cells.push_back(height * std::exp(-(u * u + v * v) / 2) * std::max(1 + skew, 0.0));
      }
    }
    return true;
  }

  const TiltedSum& sum_;
  const int64_t step_;  // What a chosen unit adds to the count.
  double work_left_, best_ = 0;
  int64_t n_chosen_;
  std::vector<Group> groups_;
  Binomial binomial_;
  std::vector<State> next_;
  Grid spare_;
  std::vector<Source> sources_;
  decltype(Kernels::mix) mix_ = kernels<Kernels>().mix;
};

}  // namespace

Tail count_by_convolution(TiltedSum& sum, double most_work) {
  return Convolution(sum, most_work).count();
}

}  // namespace surescore::resampling
