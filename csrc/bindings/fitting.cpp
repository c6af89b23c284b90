#include <algorithm>

#include "bindings/common.h"
#include "fitting/huber.h"

namespace surescore::bindings {
namespace {

using namespace fitting;

std::vector<Node> nodes_of(const Array<int64_t>& table, int64_t parameters, int64_t columns) {
  require(table.ndim() == 2 && table.shape(0) > 0 && table.shape(1) == 3, "there is no formula");
  std::vector<Node> nodes;
  for (int64_t k = 0; k < table.shape(0); ++k) {
    const int64_t code = table.at(k, 0), a = table.at(k, 1), b = table.at(k, 2);
    require(code >= 0 && code < static_cast<int>(Op::kCount), "unknown operation");
    const auto op = static_cast<Op>(code);
    const int64_t limit = op == Op::kParameter ? parameters : op == Op::kColumn ? columns : k;
    require(std::min(a, b) >= 0 && std::max(a, b) < limit, "an operand is out of range");
    nodes.push_back({op, a, b});
  }
  return nodes;
}

Array<double> bound_fit_many(const Array<int64_t>& table, const Array<double>& columns,
                             const Array<double>& bounds, double delta, const Array<double>& starts,
                             const Array<double>& targets, const Array<double>& weights) {
  require(columns.ndim() == 2 && bounds.ndim() == 2 && bounds.shape(0) == 2 &&
              bounds.shape(1) <= kMostParameters && delta > 0 && starts.ndim() == 2 &&
              targets.ndim() == 2 && weights.ndim() == 2,
          "the problem is malformed");
  const int64_t parameters = bounds.shape(1), points = columns.shape(1);
  for (int64_t i = 0; i < parameters; ++i) {
    require(bounds.at(0, i) <= bounds.at(1, i), "a lower bound is above its upper bound");
  }
  const int64_t fits = std::max({starts.shape(0), targets.shape(0), weights.shape(0)});
  const auto rows = [&](const Array<double>& array, int64_t width) {
    require(array.shape(1) == width && (array.shape(0) == 1 || array.shape(0) == fits),
            "starts, targets and weights need one row, or one for each fit");
    return Rows{array.data(), array.shape(0) == 1 ? 0 : width};
  };
  const std::vector<Node> nodes = nodes_of(table, parameters, columns.shape(0));
  const Problem problem{
      nodes, columns.data(), points, parameters, bounds.data(), bounds.data() + parameters, delta};
  const Rows first = rows(starts, parameters), wanted = rows(targets, points),
             counts = rows(weights, points);
  return filled<double>({fits, parameters + 2},
                        [&](double* out) { fit_many(problem, first, wanted, counts, fits, out); });
}

}  // namespace

void bind_fitting(py::module_& module) { module.def("fit_many", bound_fit_many); }

}  // namespace surescore::bindings
