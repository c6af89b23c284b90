#include <cmath>

#include "bindings/resampling.h"
#include "ranking/agreement.h"
#include "ranking/likelihoods.h"
#include "ranking/tournaments.h"

namespace surescore::bindings {
namespace {

using namespace ranking;
using Floats = Array<double>;
using Integers = Array<int64_t>;
using StartTuple = std::tuple<Floats, Floats, Floats, Floats>;

Start start_of(const StartTuple& arrays) {
  const auto& [parameters, centre, ridge, inverse] = arrays;
  const auto size = parameters.size();
  require(
      size > 0 && centre.size() == size && ridge.size() == size && inverse.size() == size * size,
      "the start of a fit has the wrong shape");
  return {copy_of(span_of(parameters)), copy_of(span_of(centre)), copy_of(span_of(ridge)),
          copy_of(span_of(inverse))};
}

WeightedStatistic bound_bradley_terry(const Integers& cell, const Integers& slot,
                                      const Floats& outcome, const Integers& first,
                                      const Integers& second, const Floats& covariates,
                                      const StartTuple& arrays) {
  Start start = start_of(arrays);
  require(outcome.size() > 0 && covariates.ndim() == 2, "there are no battles");
  const int64_t cells = covariates.shape(0), extra = covariates.shape(1);
  const int64_t models = std::ssize(start.parameters) - extra;
  return bradley_terry(
      {copy_of(indices_of(cell, outcome.size(), cells)), copy_of(indices_of(slot, outcome.size())),
       copy_of(span_of(outcome)), copy_of(indices_of(first, cells, models)),
       copy_of(indices_of(second, cells, models)), copy_of(span_of(covariates)), extra},
      std::move(start));
}

WeightedStatistic bound_plackett_luce(const Integers& slot, const Integers& tiers,
                                      const Integers& members, const Integers& models,
                                      const StartTuple& arrays) {
  Start start = start_of(arrays);
  const auto of_contest = offsets_of(tiers), of_tier = offsets_of(members);
  require(of_contest.back() + 1 == members.size(), "the tiers do not match their members");
  Contests contests{copy_of(indices_of(slot, tiers.size() - 1)), copy_of(of_contest),
                    copy_of(of_tier),
                    copy_of(indices_of(models, of_tier.back(), std::ssize(start.parameters)))};
  return plackett_luce(std::move(contests), std::move(start));
}

Tables tables_of(const Floats& scores, const Floats& array) {
  const auto repeats = matrix_of(array);
  require(scores.ndim() == 3 && (scores.shape(0) == 1 || scores.shape(0) == repeats.rows) &&
              scores.shape(1) == repeats.columns && scores.shape(2) > 0 &&
              scores.shape(2) <= kMostPlayers,
          "the tables have the wrong shape");
  return {scores.data(), scores.shape(0), scores.shape(2), repeats};
}

Floats bound_votes(const Floats& scores, const Floats& repeats) {
  const Tables tables = tables_of(scores, repeats);
  return filled<double>({tables.repeats.rows, 3, tables.models},
                        [&](double* out) { count_votes(tables, out); });
}

Floats bound_swiss(const Floats& scores, const Floats& repeats, int64_t tournaments,
                   int64_t eliminated, const DrawsTuple& which) {
  const Tables tables = tables_of(scores, repeats);
  const auto draws = draws_of(which);
  require(draws.count == tables.repeats.rows, "every resample needs its rounds");
  require(std::ranges::none_of(span_of(scores), [](double x) { return std::isnan(x); }),
          "a tournament needs every score");
  require(std::ranges::all_of(span_of(repeats), [](double x) { return x >= 0 && x <= 1 << 20; }) &&
              tournaments > 0 && tournaments <= kMostItems,
          "the number of rounds or of tournaments is out of range");
  return filled<double>({draws.count, tables.models}, [&](double* out) {
    swiss_points(tables, tournaments, eliminated, draws, out);
  });
}

Floats bound_pairs_apart(const Floats& array, const Floats& thresholds) {
  const auto scores = matrix_of(array);
  require(thresholds.size() == scores.columns * (scores.columns - 1) / 2,
          "every pair needs a threshold");
  return filled<double>({scores.rows},
                        [&](double* out) { count_pairs_apart(scores, thresholds.data(), out); });
}

Floats bound_distances(const Floats& array) {
  const auto values = matrix_of(array);
  return filled<double>({values.columns * (values.columns - 1) / 2},
                        [&](double* out) { column_distances(values, out); });
}

Floats bound_correlations(const Floats& x, const Floats& y, const Floats& array) {
  const auto weights = matrix_of(array);
  require(x.size() == weights.rows && y.size() == weights.rows, "every point needs weights");
  return filled<double>({3, weights.columns},
                        [&](double* out) { correlations(x.data(), y.data(), weights, out); });
}

}  // namespace

void bind_ranking(py::module_& module) {
  module.def("bradley_terry", bound_bradley_terry);
  module.def("plackett_luce", bound_plackett_luce);
  module.def("count_votes", bound_votes);
  module.def("swiss_points", bound_swiss);
  module.def("count_pairs_apart", bound_pairs_apart);
  module.def("column_distances", bound_distances);
  module.def("correlations", bound_correlations);
}

}  // namespace surescore::bindings
