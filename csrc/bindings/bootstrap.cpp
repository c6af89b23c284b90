#include "bindings/resampling.h"
#include "resampling/least_squares.h"
#include "resampling/max_t.h"
#include "resampling/sums.h"
#include "resampling/weighted.h"

namespace surescore::bindings {
namespace {

using namespace resampling;
using Integers = Array<int64_t>;

Indices index_vector(const Integers& array, int64_t count, int64_t limit = kMostItems) {
  require(count > 0, "there are no items");
  return copy_of(indices_of(array, count, limit));
}

Design make_design(int scheme, const Integers& strata, const std::optional<Integers>& frequencies,
                   const std::optional<Integers>& members,
                   const std::optional<std::pair<Integers, Integers>>& crossed) {
  require(scheme >= 0 && scheme <= static_cast<int>(Scheme::kPoisson), "unknown scheme");
  require(frequencies.has_value() + members.has_value() + crossed.has_value() <= 1 &&
              (scheme == 0 || !(frequencies || members)),
          "these parts of a design exclude each other");
  Layout layout{static_cast<Scheme>(scheme), copy_of(offsets_of(strata))};
  const int64_t units = layout.strata.back();
  if (frequencies) {
    layout.frequencies = index_vector(*frequencies, frequencies->size(), units + 1);
    int64_t total = 0;
    for (const int64_t frequency : layout.frequencies)
      total += frequency > 0 ? frequency : units + 1;
    require(total == units && strata.size() == 2, "frequencies must add up to one stratum");
  }
  if (members) {
    require(members->size() == units + 1, "every unit needs members");
    layout.members = copy_of(offsets_of(*members));
  }
  if (crossed) {
    const int64_t slots = crossed->first.size();
    layout.unit_of_slot = index_vector(crossed->first, slots, units);
    layout.level_of_slot = index_vector(crossed->second, slots, slots);
  }
  return Design(std::move(layout));
}

Design make_block_design(int kind, int64_t items, double length) {
  require(kind >= 0 && kind <= static_cast<int>(BlockKind::kStationary), "unknown blocks");
  require(length >= 1 && length <= items && items <= kMostItems, "the blocks do not fit");
  return Design(Blocks(static_cast<BlockKind>(kind), items, length));
}

template <auto make>
WeightedStatistic make_windowed(const Array<double>& sorted, const std::optional<Integers>& slot,
                                double share) {
  require(sorted.size() > 0 && share >= 0 && share <= 1, "there is nothing in the window");
  return make(copy_of(span_of(sorted)), slot ? index_vector(*slot, sorted.size()) : Indices{},
              share);
}

template <auto make>
WeightedStatistic make_correlation(const Integers& x, const Integers& y, const Integers& slot) {
  const int64_t n = slot.size();
  return make(index_vector(x, n, n), index_vector(y, n, n), index_vector(slot, n));
}

void bind_statistics(py::module_& module) {
  py::class_<WeightedStatistic>(module, "WeightedStatistic")
      .def("at", [](const WeightedStatistic& statistic, const Array<double>& weights) {
        require(weights.size() >= statistic.slots, "too few weights");
        return filled<double>({statistic.outputs}, [&](double* out) {
          std::vector<double> scratch;
          statistic.evaluate(weights.data(), out, scratch);
        });
      });
  module.def("quantile", make_windowed<quantile>);
  module.def("trimmed_mean", make_windowed<trimmed_mean>);
  module.def("spearman", make_correlation<spearman>);
  module.def("kendall", make_correlation<kendall>);
  module.def("auc", [](const Integers& rank_and_label, const Integers& slot) {
    const int64_t n = slot.size();
    return auc(index_vector(rank_and_label, n, 2 * n), index_vector(slot, n));
  });
  module.def("average_precision",
             [](const Integers& is_positive, const Integers& ends, const Integers& slot) {
               const int64_t n = slot.size();
               return average_precision(index_vector(is_positive, n, 2),
                                        index_vector(ends, ends.size(), n), index_vector(slot, n));
             });
  module.def("binned_sums", [](const Integers& bin, const Integers& slot, int64_t bins) {
    const int64_t n = bin.size();
    require(bins <= kMostItems, "there are too many bins");
    return binned_sums(index_vector(bin, n, bins), index_vector(slot, n), bins);
  });
  module.def("concordance", [](const Integers& x, const Integers& y) {
    const int64_t n = x.size();
    const Indices x_rank = index_vector(x, n, n), y_rank = index_vector(y, n, n);
    return filled<double>(
        {n}, [&](double* out) { std::ranges::copy(concordance(x_rank, y_rank), out); });
  });
}

Array<double> bound_sums(const Design& design, const Array<double>& array,
                         const Array<double>& centre, const DrawsTuple& which) {
  const Matrix values = matrix_of(array);
  const Draws draws = draws_of(which);
  require(values.rows == design.slots() && centre.size() == values.columns,
          "the values do not match the design");
  return filled<double>({draws.count, values.columns}, [&](double* out) {
    resample_sums(design, values, centre.data(), draws, out);
  });
}

Array<double> bound_statistic(const Design& design, const WeightedStatistic& statistic,
                              const DrawsTuple& which) {
  const Draws draws = draws_of(which);
  require(statistic.slots <= design.slots(), "the statistic does not match the design");
  return filled<double>({draws.count, statistic.outputs},
                        [&](double* out) { resample_statistic(design, statistic, draws, out); });
}

Array<double> bound_weights(const Design& design, const DrawsTuple& which) {
  const Draws draws = draws_of(which);
  return filled<double>({draws.count, design.slots()},
                        [&](double* out) { resample_weights(design, draws, out); });
}

Integers bound_indices(const Integers& offsets, const DrawsTuple& which) {
  const Offsets strata = offsets_of(offsets);
  const Draws draws = draws_of(which);
  return filled<int64_t>({draws.count, strata.back()},
                         [&](int64_t* out) { resample_indices(strata, draws, out); });
}

Integers bound_block_indices(const Design& design, const DrawsTuple& which) {
  const Draws draws = draws_of(which);
  require(design.blocks().has_value(), "the design has no blocks");
  return filled<int64_t>({draws.count, design.slots()},
                         [&](int64_t* out) { block_indices(*design.blocks(), draws, out); });
}

Array<double> bound_solutions(const Array<double>& array, uint16_t columns) {
  const Matrix sums = matrix_of(array);
  const int64_t size = columns;
  const int64_t width = sums.columns - size * (size + 1) / 2;
  require(size > 0 && width > 0 && width % size == 0, "the sums do not match the columns");
  return filled<double>({sums.rows, width},
                        [&](double* out) { solve_normal_equations(sums, size, out); });
}

Array<double> bound_quantile(const Array<double>& sorted, double probability,
                             const DrawsTuple& which) {
  const Draws draws = draws_of(which);
  require(sorted.size() > 0 && probability >= 0 && probability <= 1, "there is no such quantile");
  return filled<double>({draws.count}, [&](double* out) {
    resample_quantile(span_of(sorted), probability, draws, out);
  });
}

Array<double> bound_keyed_sums(const Array<uint64_t>& keys, const Array<double>& array,
                               uint64_t seed, uint32_t resamples) {
  const Matrix values = matrix_of(array);
  require(keys.size() == values.rows, "there must be one key for each row");
  return filled<double>({values.columns, resamples}, [&](double* out) {
    keyed_poisson_sums(keys.data(), values, seed, resamples, out);
  });
}

std::optional<std::pair<Integers, Integers>> bound_distinct(const Array<double>& array,
                                                            uint32_t limit) {
  const Matrix values = matrix_of(array);
  std::optional<DistinctRows> found;
  without_gil([&] { found = distinct_rows(values, std::min<int64_t>(limit, values.rows)); });
  if (!found) return std::nullopt;
  const auto count = std::ssize(found->first_row);
  return {{Integers(count, found->first_row.data()), Integers(count, found->frequency.data())}};
}

std::pair<Array<double>, Integers> bound_max_t(const Array<double>& array, const Integers& first,
                                               const Integers& second,
                                               const Array<double>& inverse_error,
                                               const Array<double>& threshold) {
  const Matrix deviations = matrix_of(array);
  const int64_t count = threshold.size();
  require(inverse_error.size() == count, "every contrast needs a standard error");
  const Contrasts contrasts{indices_of(first, count, deviations.columns).data(),
                            indices_of(second, count, deviations.columns).data(),
                            inverse_error.data(), threshold.data(), count};
  Integers exceeded(count);
  int64_t* const counts = exceeded.mutable_data();
  return {filled<double>({deviations.rows},
                         [&](double* maxima) { max_t(deviations, contrasts, maxima, counts); }),
          exceeded};
}

}  // namespace

void bind_bootstrap(py::module_& module) {
  py::class_<Design>(module, "Design").def(py::init(&make_design));
  module.def("block_design", make_block_design);
  module.def("block_indices", bound_block_indices);
  module.def("solve_normal_equations", bound_solutions);
  bind_statistics(module);
  module.def("resample_sums", bound_sums);
  module.def("resample_statistic", bound_statistic);
  module.def("resample_weights", bound_weights);
  module.def("resample_indices", bound_indices);
  module.def("resample_quantile", bound_quantile);
  module.def("keyed_poisson_sums", bound_keyed_sums);
  module.def("distinct_rows", bound_distinct);
  module.def("max_t", bound_max_t);
}

}  // namespace surescore::bindings
