#include "bindings/resampling.h"
#include "resampling/shuffles.h"
#include "resampling/subsets.h"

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
  module.def("shuffled_indices", bound_shuffles);
  module.def("shuffled_products", bound_products);
}

}  // namespace surescore::bindings
