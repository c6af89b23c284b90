#include <optional>
#include <tuple>

#include "bindings/common.h"
#include "logprobs/divergence.h"
#include "logprobs/summary.h"
#include "runtime/memory.h"

namespace surescore::bindings {
namespace {

using namespace logprobs;
using TransformTuple = std::tuple<double, double, double>;
using OptionalArray = std::optional<py::array>;

Dtype sums_of(Dtype dtype) { return dtype == Dtype::kFloat64 ? dtype : Dtype::kFloat32; }

const void* bias_of(const OptionalArray& bias, Dtype dtype, int64_t tokens) {
  require(!bias ||
              (dtype_of(*bias) == sums_of(dtype) && is_contiguous(*bias) && bias->size() == tokens),
          "bias does not match the logits");
  return bias ? bias->data() : nullptr;
}

Logits view_of(const py::array& array, const OptionalArray& bias = {}) {
  const auto last = array.ndim() - 1;
  require(last >= 0 && array.shape(last) > 0, "logits need a vocabulary axis");
  Logits logits{static_cast<const char*>(array.data()),
                dtype_of(array),
                {},
                {array.shape(last), array.strides(last)}};
  for (auto axis = last; axis-- > 0;) {
    logits.leading.push_back({array.shape(axis), array.strides(axis)});
  }
  logits.bias = bias_of(bias, logits.dtype, logits.tokens.length);
  return logits;
}

Destination destination_of(OptionalArray out, const Logits& logits) {
  if (!out) return {};
  require(sums_of(dtype_of(*out)) == sums_of(logits.dtype) && is_contiguous(*out) &&
              out->size() == logits.rows() * logits.tokens.length,
          "the gradient's buffer does not match the logits");
  return {static_cast<char*>(out->mutable_data()), dtype_of(*out)};
}

std::pair<product::Matrix, product::Matrix> factors_of(const py::array& x, const py::array& w) {
  require(x.ndim() == 2 && w.ndim() == 2 && x.shape(1) == w.shape(1) && x.shape(1) > 0 &&
              sums_of(dtype_of(x)) == sums_of(dtype_of(w)),
          "the two matrices do not match");
  const auto matrix_of = [](const py::array& array) {
    return product::Matrix{static_cast<const char*>(array.data()),
                           dtype_of(array),
                           array.shape(0),
                           array.shape(1),
                           array.strides(0),
                           array.strides(1)};
  };
  return {matrix_of(x), matrix_of(w)};
}

// With `unrounded`, it must be of the sums' own type.
product::Output output_of(OptionalArray out, const product::Matrix& x, const product::Matrix& w,
                          bool unrounded) {
  if (!out) return {};
  const Dtype dtype = dtype_of(*out);
  require((unrounded ? dtype : sums_of(dtype)) == sums_of(x.dtype) && out->ndim() == 2 &&
              out->shape(0) == x.rows && out->shape(1) == w.rows &&
              (out->flags() & py::detail::npy_api::NPY_ARRAY_ALIGNED_) &&
              (!x.rows || w.rows <= 1 || out->strides(1) == bytes_of(dtype)),
          "the product's buffer does not match the matrices");
  return {static_cast<char*>(out->mutable_data()), dtype, out->strides(0)};
}

Targets targets_of(const Array<int64_t>& tokens, int64_t rows, int64_t ignored, int64_t first_token,
                   int64_t vocabulary) {
  require(tokens.size() == rows, "there must be one target for each row");
  require(first_token >= 0 && first_token < vocabulary, "the slice is outside the vocabulary");
  for (const int64_t token : span_of(tokens)) {
    if (token != ignored && (token < 0 || token >= vocabulary)) {
      throw std::invalid_argument("targets must be from 0 to " + std::to_string(vocabulary - 1) +
                                  " or ignore_index (" + std::to_string(ignored) + "), got " +
                                  std::to_string(token));
    }
  }
  return {tokens.data(), ignored, first_token, vocabulary};
}

Transform transform_of(const TransformTuple& values) {
  return {std::get<0>(values), std::get<1>(values), std::get<2>(values)};
}

void require_pair(const Logits& p, const Logits& q, const Array<bool>& kept) {
  require(p.rows() == q.rows() && p.rows() == kept.size() && p.tokens.length == q.tokens.length &&
              (p.dtype == Dtype::kFloat64) == (q.dtype == Dtype::kFloat64),
          "the two arrays of logits do not match");
}

Array<double> bound_summarise(const py::array& array, const Array<int64_t>& tokens,
                              const OptionalArray& bias, const TransformTuple& transform,
                              int64_t ignored, int64_t first_token, int64_t vocabulary,
                              bool entropy, bool mean_logprob) {
  const Logits logits = view_of(array, bias);
  const Targets targets = targets_of(tokens, logits.rows(), ignored, first_token, vocabulary);
  return filled<double>({kFields, logits.rows()}, [&](double* out) {
    summarise(logits, targets, transform_of(transform), {entropy, mean_logprob}, out);
  });
}

Array<double> bound_summarise_head(const py::array& array, const py::array& weights,
                                   const Array<int64_t>& tokens, const OptionalArray& bias,
                                   const TransformTuple& transform, int64_t ignored,
                                   int64_t first_token, int64_t vocabulary, bool entropy,
                                   bool mean_logprob, const OptionalArray& logits) {
  const auto factors = factors_of(array, weights);
  const product::Matrix hidden = factors.first, weight = factors.second;
  require(weight.rows > 0, "the weight needs a token");
  const void* const added = bias_of(bias, hidden.dtype, weight.rows);
  const Targets targets = targets_of(tokens, hidden.rows, ignored, first_token, vocabulary);
  const product::Output kept = output_of(logits, hidden, weight, true);
  return filled<double>({kFields, hidden.rows}, [&](double* out) {
    summarise_head(hidden, weight, added, targets, transform_of(transform), {entropy, mean_logprob},
                   kept, out);
  });
}

void bound_multiply(const py::array& x, const py::array& w, const py::array& out, bool accumulate,
                    const OptionalArray& bias) {
  const auto factors = factors_of(x, w);
  const product::Output output = output_of(out, factors.first, factors.second, accumulate);
  const void* const added = bias_of(bias, factors.first.dtype, factors.second.rows);
  without_gil([&] { product::multiply(factors.first, factors.second, added, output, accumulate); });
}

void bound_summary_gradient(const py::array& array, const Array<int64_t>& tokens,
                            const OptionalArray& bias, const TransformTuple& transform,
                            int64_t ignored, int64_t first_token, int64_t vocabulary,
                            const Array<double>& summary, const Array<double>& upstream,
                            py::array& gradient) {
  const Logits logits = view_of(array, bias);
  const Targets targets = targets_of(tokens, logits.rows(), ignored, first_token, vocabulary);
  require(summary.size() == kFields * logits.rows() && upstream.size() == summary.size(),
          "the summary does not match the logits");
  const Destination out = destination_of(gradient, logits);
  without_gil([&] {
    summary_gradient(logits, targets, transform_of(transform), summary.data(), upstream.data(),
                     out);
  });
}

Array<float> bound_cross_entropy(const py::array& array, const Array<int64_t>& tokens,
                                 int64_t ignored, bool is_mean, const OptionalArray& gradient) {
  const Logits logits = view_of(array);
  const Targets targets = targets_of(tokens, logits.rows(), ignored, 0, logits.tokens.length);
  const Destination out = destination_of(gradient, logits);
  return filled<float>({},
                       [&](float* loss) { *loss = cross_entropy(logits, targets, is_mean, out); });
}

Array<double> bound_divergence(const py::array& array_p, const py::array& array_q,
                               const Array<bool>& kept, const TransformTuple& transform) {
  const Logits p = view_of(array_p), q = view_of(array_q);
  require_pair(p, q, kept);
  return filled<double>({kPairFields, p.rows()}, [&](double* out) {
    divergence(p, q, kept.data(), transform_of(transform), out);
  });
}

void bound_divergence_gradient(const py::array& array_p, const py::array& array_q,
                               const Array<bool>& kept, const TransformTuple& transform,
                               const Array<double>& table, const Array<double>& upstream,
                               OptionalArray gradient_p, OptionalArray gradient_q) {
  const Logits p = view_of(array_p), q = view_of(array_q);
  require_pair(p, q, kept);
  require(table.size() == kPairFields * p.rows() && upstream.size() == p.rows(),
          "the table does not match the logits");
  const Destination out_p = destination_of(gradient_p, p), out_q = destination_of(gradient_q, q);
  without_gil([&] {
    divergence_gradient(p, q, kept.data(), transform_of(transform), table.data(), upstream.data(),
                        out_p, out_q);
  });
}

}  // namespace

void bind_logprobs(py::module_& module) {
  module.def("summarise", bound_summarise);
  module.def("summarise_head", bound_summarise_head);
  module.def("multiply", bound_multiply, py::arg(), py::arg(), py::arg(), py::arg(),
             py::arg("bias") = py::none());
  module.def("bfloat16_instruction",
             [] { return product::kernels_of(Dtype::kBfloat16, Dtype::kBfloat16).instruction; });
  module.def("prefer_huge_pages", [](py::array& array) {
    if (is_contiguous(array)) prefer_huge_pages(array.mutable_data(), array.nbytes());
  });
  module.def("summary_gradient", bound_summary_gradient);
  module.def("cross_entropy", bound_cross_entropy);
  module.def("divergence", bound_divergence);
  module.def("divergence_gradient", bound_divergence_gradient);
}

}  // namespace surescore::bindings
