#include <bit>

#include "bindings/resampling.h"
#include "resampling/shuffles.h"
#include "resampling/subsets.h"
#include "resampling/tails.h"

namespace surescore::bindings {
namespace {

using namespace resampling;

Array<double> bound_subset_sums(const Array<double>& array, std::optional<int64_t> size,
                                const DrawsTuple& which) {
  const Matrix values = matrix_of(array);
  const Draws draws = draws_of(which);
  require(!size || (*size >= 0 && *size <= values.rows), "there is no subset of that size");
  return filled<double>({draws.count, values.columns},
                        [&](double* out) { subset_sums(values, size, draws, out); });
}

Array<int64_t> bound_extremes(const Array<double>& array,
                              const std::optional<Array<double>>& squares,
                              const std::optional<std::array<double, 4>>& studentizer,
                              const Array<double>& limits, int side, std::optional<int64_t> size,
                              const DrawsTuple& which) {
  SubsetTests tests{
      matrix_of(array), squares ? squares->data() : nullptr, {}, matrix_of(limits), side};
  const Draws draws = draws_of(which);
  if (studentizer) tests.studentizer = std::bit_cast<Studentizer>(*studentizer);
  require(!size || (*size >= 0 && *size <= tests.values.rows), "there is no subset of that size");
  require(!squares || squares->size() == array.size(), "the squares do not match the values");
  require(tests.limits.rows == 4 && tests.limits.columns == tests.values.columns,
          "every column needs four limits");
  return filled<int64_t>({3, tests.values.columns},
                         [&](int64_t* out) { count_extreme_subsets(tests, size, draws, out); });
}

std::pair<Array<double>, Array<int64_t>> bound_tails(const Array<double>& array,
                                                     const Array<double>& tolerances,
                                                     const Array<bool>& chosen,
                                                     const std::optional<Array<int64_t>>& strata,
                                                     int side, double most_work) {
  const Matrix values = matrix_of(array);
  Choice choice{chosen.data(), {}};
  if (strata) choice.strata = offsets_of(*strata);
  require(tolerances.size() == values.rows && chosen.size() == values.columns &&
              (!strata || choice.strata->back() == values.columns),
          "the choice does not match the values");
  require(side >= -1 && side <= 1 && most_work <= 1e12, "there is no such test");
  require(std::ranges::all_of(span_of(array), [](double x) { return std::abs(x) < 1e300; }),
          "values must be finite");
  Array<int64_t> methods(values.rows);
  int64_t* const used = methods.mutable_data();
  return {filled<double>({values.rows},
                         [&](double* logs) {
                           log_p_values(values, tolerances.data(), choice, static_cast<Side>(side),
                                        most_work, logs, used);
                         }),
          methods};
}

Array<int64_t> bound_shuffles(const Array<int64_t>& offsets, const DrawsTuple& which) {
  const Offsets strata = offsets_of(offsets);
  const Draws draws = draws_of(which);
  return filled<int64_t>({draws.count, strata.back()},
                         [&](int64_t* out) { shuffled_indices(strata, draws, out); });
}

Array<double> bound_products(const Array<int64_t>& offsets, const Array<double>& x,
                             const Array<double>& y, const DrawsTuple& which) {
  const Offsets strata = offsets_of(offsets);
  const Draws draws = draws_of(which);
  require(x.size() == strata.back() && y.size() == x.size(), "the samples do not match the strata");
  return filled<double>({draws.count}, [&](double* out) {
    shuffled_products(strata, x.data(), y.data(), draws, out);
  });
}

}  // namespace

void bind_permutation(py::module_& module) {
  module.def("subset_sums", bound_subset_sums);
  module.def("count_extreme_subsets", bound_extremes);
  module.def("log_p_values", bound_tails);
  module.def("shuffled_indices", bound_shuffles);
  module.def("shuffled_products", bound_products);
}

}  // namespace surescore::bindings
