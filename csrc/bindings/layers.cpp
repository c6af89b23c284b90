#include <limits>
#include <optional>

#include "bindings/common.h"
#include "layers/attention.h"
#include "layers/pointwise.h"

namespace surescore::bindings {
namespace {

layers::Heads heads_of(const py::array& array, Dtype dtype) {
  require(dtype_of(array) == dtype && array.ndim() == 3 && array.size() > 0 &&
              (array.shape(2) == 1 || array.strides(2) == bytes_of(dtype)),
          "attention takes [head, node, depth] of one type, with contiguous rows");
  return {static_cast<const char*>(array.data()),
          array.shape(0),
          array.shape(1),
          array.shape(2),
          array.strides(0),
          array.strides(1)};
}

char* output_like(py::array& out, Dtype dtype, int64_t size) {
  require(dtype != Dtype::kFloat64, "a layer's kernel takes no float64");
  require(dtype_of(out) == dtype && is_contiguous(out) && out.size() == size,
          "the output does not match the input");
  return static_cast<char*>(out.mutable_data());
}

void bound_attend(const Array<int64_t>& table, const py::array& queries, const py::array& keys,
                  const py::array& values, float scale, float softcap,
                  const std::optional<Array<float>>& sinks, py::array& out) {
  const Dtype dtype = dtype_of(queries);
  const layers::Heads query = heads_of(queries, dtype), key = heads_of(keys, dtype),
                      value = heads_of(values, dtype);
  require(query.count % key.count == 0 && query.nodes <= key.nodes && query.depth == key.depth &&
              value.count == key.count && value.nodes == key.nodes &&
              key.nodes < std::numeric_limits<int32_t>::max(),
          "the queries, keys and values do not match");
  require(table.size() == 3 * key.nodes, "the forest's table must have a column for each key");
  require(!sinks || sinks->size() == query.count, "there must be one sink for each head");
  const layers::Attention attention{
      .dtype = dtype,
      .query = query,
      .key = key,
      .value = value,
      .ends = table.data(),
      .positions = table.data() + key.nodes,
      .window_starts = table.data() + 2 * key.nodes,
      .scale = scale,
      .softcap = softcap,
      .sinks = sinks ? sinks->data() : nullptr,
      .out = output_like(out, dtype, query.nodes * query.count * value.depth)};
  without_gil([&] { layers::attend(attention); });
}

void bound_activate(const std::string& name, const py::array& in, py::array& out) {
  using enum layers::Activation;
  require(name == "silu" || name == "gelu" || name == "gelu_tanh", "unknown activation");
  require(is_contiguous(in), "an activation takes a contiguous array");
  const auto activation = name == "silu" ? kSilu : name == "gelu" ? kGelu : kGeluTanh;
  const Dtype dtype = dtype_of(in);
  const int64_t count = in.size();
  const char* const source = static_cast<const char*>(in.data());
  char* const destination = output_like(out, dtype, count);
  without_gil([&] { layers::activate(activation, source, destination, dtype, count); });
}

void bound_rms_norm(const py::array& in, const py::array& weight, float epsilon, py::array& out) {
  const Dtype dtype = dtype_of(in);
  require(is_contiguous(in) && is_contiguous(weight) && dtype_of(weight) == dtype &&
              weight.size() > 0 && in.size() % weight.size() == 0,
          "a norm takes contiguous rows, and a weight like one of them");
  const layers::RmsNorm norm{static_cast<const char*>(weight.data()), weight.size(), epsilon};
  const int64_t rows = in.size() / norm.width;
  const char* const source = static_cast<const char*>(in.data());
  char* const destination = output_like(out, dtype, in.size());
  without_gil([&] { layers::normalise(norm, source, destination, dtype, rows); });
}

}  // namespace

void bind_layers(py::module_& module) {
  module.def("attend", bound_attend);
  module.def("activate", bound_activate);
  module.def("rms_norm", bound_rms_norm);
}

}  // namespace surescore::bindings
