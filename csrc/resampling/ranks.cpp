// Statistics of ranks: AUC, average precision, Spearman's rho and Kendall's tau-b.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "resampling/weighted.h"
#include "runtime/threads.h"

namespace surescore::resampling {
namespace {

int64_t count_of(const Indices& ranks) { return std::ranges::max(ranks) + 1; }

void add_by_rank(const Indices& rank, const Indices& slot, const double* weights, double* masses) {
  for (size_t i = 0; i < rank.size(); ++i) masses[rank[i]] += weights[slot[i]];
}

// totals[i] is the weight of the first i slots. Taking two at a time halves the chain of additions.
void running_totals(std::span<const int32_t> slots, const double* weights, double* totals) {
  double total = totals[0] = 0;
  size_t i = 0;
  for (; i + 1 < slots.size(); i += 2) {
    const double first = weights[slots[i]];
    totals[i + 1] = total + first;
    totals[i + 2] = total += first + weights[slots[i + 1]];
  }
  if (i < slots.size()) totals[i + 1] = total + weights[slots[i]];
}

// Replaces each rank's mass with its centred midrank, and returns their weighted sum of squares.
double to_centred_midranks(std::span<double> masses, double total) {
  double below = -total / 2, squares = 0;
  for (double& mass : masses) {
    const double midrank = below + mass / 2;
    squares += mass * midrank * midrank;
    below += mass;
    mass = midrank;
  }
  return squares;
}

// The mass of the pairs that differ in rank.
double untied_pairs(std::span<const double> masses) {
  double below = 0, pairs = 0;
  for (const double mass : masses) {
    pairs += below * mass;
    below += mass;
  }
  return pairs;
}

// A Fenwick tree over ranks, in borrowed space of twice their number that starts as zeros.
class RankTree {
 public:
  explicit RankTree(std::span<double> space)
      : nodes_(space.first(space.size() / 2)), masses_(space.last(space.size() / 2)) {}

  void add(int64_t rank, double weight) {
    masses_[rank] += weight;
    total_ += weight;
    for (size_t i = rank; i < nodes_.size(); i |= i + 1) nodes_[i] += weight;
  }

  double below_less_above(int64_t rank) const {
    double below = 0;
    for (int64_t i = rank; i > 0; i &= i - 1) below += nodes_[i - 1];
    return 2 * below + masses_[rank] - total_;
  }

  std::span<const double> masses() const { return masses_; }

 private:
  std::span<double> nodes_, masses_;
  double total_ = 0;
};

// Takes items in the given order of x, and calls visit(item, balance) with the weight of earlier
// items that lie below it in y, less that of those above. Items tied in x do not count as earlier.
template <class Item, class Weight, class Visit>
void sweep(const Indices& x_rank, const Indices& y_rank, RankTree& tree, Item item, Weight weight,
           Visit visit) {
  const int64_t n = std::ssize(x_rank);
  for (int64_t k = 0, added = 0; k <= n; ++k) {
    if (k % 65536 == 65535) check_interrupt();
    for (; added < k && (k == n || x_rank[item(added)] != x_rank[item(k)]); ++added) {
      if (const int64_t i = item(added); weight(i) != 0) tree.add(y_rank[i], weight(i));
    }
    if (k < n && weight(item(k)) != 0) visit(item(k), tree.below_less_above(y_rank[item(k)]));
  }
}

}  // namespace

WeightedStatistic auc(Indices rank_and_label, Indices slot) {
  const int64_t cells = (count_of(rank_and_label) + 1) / 2 * 2;
  return {count_of(slot), 1, 6 * std::ssize(slot),
          [=](const double* weights, double* out, std::vector<double>& masses) {
            masses.assign(cells, 0.0);
            add_by_rank(rank_and_label, slot, weights, masses.data());
            double negatives = 0, positives = 0, wins = 0;
            for (int64_t i = 0; i < cells; i += 2) {
              wins += masses[i + 1] * (negatives + masses[i] / 2);
              negatives += masses[i];
              positives += masses[i + 1];
            }
            *out = wins / (positives * negatives);
          }};
}

WeightedStatistic average_precision(Indices is_positive, Indices ends, Indices slot) {
  // Each class has a running total of its own, which a threshold then reads.
  std::vector<int32_t> positives, negatives;
  std::vector<std::pair<int32_t, int32_t>> thresholds;
  int64_t i = 0;
  for (const int64_t end : ends) {
    for (; i <= end; ++i) (is_positive[i] ? positives : negatives).push_back(slot[i]);
    thresholds.emplace_back(positives.size(), negatives.size());
  }
  if (thresholds.size() % 2) thresholds.push_back(thresholds.back());
  return {count_of(slot), 1, 6 * std::ssize(slot),
          [=](const double* weights, double* out, std::vector<double>& scratch) {
            scratch.resize(positives.size() + negatives.size() + 2);
            double *const hits = scratch.data(), *const misses = hits + positives.size() + 1;
            running_totals(positives, weights, hits);
            running_totals(negatives, weights, misses);
            double total = 0, before = 0;
            for (size_t t = 0; t < thresholds.size(); t += 2) {  // Two share a division.
              const auto one = thresholds[t], next = thresholds[t + 1];
              const double found = hits[one.first], more = hits[next.first];
              const double seen = found + misses[one.second] + 1e-100;
              const double all = more + misses[next.second] + 1e-100;
              total +=
                  ((found - before) * found * all + (more - found) * more * seen) / (seen * all);
              before = more;
            }
            *out = total / before;
          }};
}

WeightedStatistic spearman(Indices x_rank, Indices y_rank, Indices slot) {
  const int64_t x_count = count_of(x_rank), y_count = count_of(y_rank);
  return {count_of(slot), 1, 16 * std::ssize(slot),
          [=](const double* weights, double* out, std::vector<double>& scratch) {
            scratch.assign(x_count + y_count, 0.0);
            const auto x = std::span(scratch).first(x_count), y = std::span(scratch).last(y_count);
            add_by_rank(x_rank, slot, weights, x.data());
            add_by_rank(y_rank, slot, weights, y.data());
            const double total = std::accumulate(x.begin(), x.end(), 0.0);
            const double squares = to_centred_midranks(x, total) * to_centred_midranks(y, total);
            double products = 0;
            for (size_t i = 0; i < slot.size(); ++i) {
              products += weights[slot[i]] * x[x_rank[i]] * y[y_rank[i]];
            }
            *out = std::clamp(products / std::sqrt(squares), -1.0, 1.0);
          }};
}

WeightedStatistic kendall(Indices x_rank, Indices y_rank, Indices slot) {
  const int64_t x_count = count_of(x_rank), y_count = count_of(y_rank);
  return {count_of(slot), 1, 100 * std::ssize(slot),
          [=](const double* weights, double* out, std::vector<double>& scratch) {
            scratch.assign(x_count + 2 * y_count, 0.0);
            RankTree tree(std::span{scratch}.last(2 * y_count));
            const auto weight = [&](int64_t i) { return weights[slot[i]]; };
            double score = 0;
            sweep(x_rank, y_rank, tree, std::identity{}, weight,
                  [&](int64_t i, double balance) { score += weight(i) * balance; });
            add_by_rank(x_rank, slot, weights, scratch.data());
            const double pairs =
                untied_pairs(std::span(scratch).first(x_count)) * untied_pairs(tree.masses());
            *out = std::clamp(score / std::sqrt(pairs), -1.0, 1.0);
          }};
}

std::vector<double> concordance(const Indices& x_rank, const Indices& y_rank) {
  const int64_t n = std::ssize(x_rank);
  std::vector<double> scores(n);
  for (const int direction : {1, -1}) {
    std::vector<double> space(2 * count_of(y_rank));
    RankTree tree(space);
    sweep(
        x_rank, y_rank, tree, [&](int64_t k) { return direction > 0 ? k : n - 1 - k; },
        [](int64_t) { return 1.0; },
        [&](int64_t i, double balance) { scores[i] += direction * balance; });
  }
  return scores;
}

}  // namespace surescore::resampling
