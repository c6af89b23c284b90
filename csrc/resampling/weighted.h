// Statistics that are not dense column sums, as functions of one weight for each slot.
//
// Whole weights give the statistic of the sample with each item repeated that often. Items come
// sorted or ranked, so that no resample is ever sorted.
#pragma once

#include <functional>
#include <vector>

#include "resampling/design.h"

namespace surescore::resampling {

struct WeightedStatistic {
  int64_t slots;  // How many weights it reads.
  int64_t outputs;
  int64_t cost;  // In simple operations, roughly.
  std::function<void(const double* weights, double* out, std::vector<double>& scratch)> evaluate;
};

using Indices = std::vector<int64_t>;

// Throughout, item i takes its weight from slot[i]. Ranks are dense: they start at 0, and ties
// share one. For the first two, `slot` may be empty, which means that slot[i] is i.
WeightedStatistic quantile(std::vector<double> sorted, Indices slot, double probability);
WeightedStatistic trimmed_mean(std::vector<double> sorted, Indices slot, double proportion);

// `rank_and_label` is twice the score's rank, plus 1 for a positive.
WeightedStatistic auc(Indices rank_and_label, Indices slot);

// Items are in falling order of score. `ends` are the last of each tied run that has a positive.
WeightedStatistic average_precision(Indices is_positive, Indices ends, Indices slot);

WeightedStatistic spearman(Indices x_rank, Indices y_rank, Indices slot);

// Tau-b. Items are in order of x.
WeightedStatistic kendall(Indices x_rank, Indices y_rank, Indices slot);

// The total weight in each bin.
WeightedStatistic binned_sums(Indices bin, Indices slot, int64_t bins);

// For each item, in order of x: concordant partners less discordant ones.
std::vector<double> concordance(const Indices& x_rank, const Indices& y_rank);

// [draws.count, statistic.outputs]
void resample_statistic(const Design& design, const WeightedStatistic& statistic,
                        const Draws& draws, double* out);

// A bootstrapped quantile in constant time for each resample.
void resample_quantile(std::span<const double> sorted, double probability, const Draws& draws,
                       double* out);

}  // namespace surescore::resampling
