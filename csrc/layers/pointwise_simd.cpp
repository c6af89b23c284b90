#include "layers/pointwise.h"
#include "simd/math.h"

namespace surescore::layers {
namespace {

using namespace simd;

F32 sigmoid(F32 x) {
  const F32 decay = Exp2<float>(-max(x, -x), static_cast<float>(kLog2E)).value();
  return (x < 0 ? decay : splat(1.0f)) / (1 + decay);
}

// Abramowitz and Stegun's 7.1.26, which gives erf to within 1.5e-7.
F32 normal_cdf(F32 x) {
  const F32 t = 1 / multiply_add(max(x, -x), splat(0.3275911f * 0.70710678f), splat(1.0f));
  F32 series = multiply_add(splat(1.061405429f), t, splat(-1.453152027f));
  series = multiply_add(series, t, splat(1.421413741f));
  series = multiply_add(series, t, splat(-0.284496736f));
  series = multiply_add(series, t, splat(0.254829592f));
  const F32 tail = 0.5f * t * series * Exp2<float>(-x * x, static_cast<float>(kLog2E / 2)).value();
  return x < 0 ? tail : 1 - tail;
}

// (1 + tanh(u)) / 2 is sigmoid(2u), and here u is sqrt(2 / pi) * (x + 0.044715 x^3).
F32 approximate_normal_cdf(F32 x) {
  constexpr float kSlope = 1.5957691216f;
  return sigmoid(x * multiply_add(x * x, splat(kSlope * 0.044715f), splat(kSlope)));
}

// Each activation is x times a gate.
template <F32 (*gate)(F32)>
void apply(const char* in, char* out, Dtype dtype, int64_t count) {
  with_storage<float>(dtype, [=]<class S>(S) {
    for (int64_t i = 0; i < count; i += kLanes<float>) {
      const F32 x = widen_first(reinterpret_cast<const S*>(in) + i, count - i);
      narrow_first(reinterpret_cast<S*>(out) + i, x * gate(x), count - i);
    }
  });
}

void activate_range(Activation activation, const char* in, char* out, Dtype dtype, int64_t count) {
  switch (activation) {
    case Activation::kSilu:
      return apply<sigmoid>(in, out, dtype, count);
    case Activation::kGelu:
      return apply<normal_cdf>(in, out, dtype, count);
    case Activation::kGeluTanh:
      return apply<approximate_normal_cdf>(in, out, dtype, count);
  }
}

template <class S>
void normalise_row(RmsNorm norm, const S* in, S* out) {
  const int64_t width = norm.width;
  F32 squares{};
  for (int64_t i = 0; i < width; i += kLanes<float>) {
    const F32 x = widen_first(in + i, width - i);
    squares = multiply_add(x, x, squares);
  }
  const float factor = 1 / __builtin_sqrtf(sum_lanes<float>(squares) / width + norm.epsilon);
  for (int64_t i = 0; i < width; i += kLanes<float>) {
    S rounded[kLanes<float>];
    narrow(rounded, widen_first(in + i, width - i) * factor);
    const F32 weight = widen_first(reinterpret_cast<const S*>(norm.weight) + i, width - i);
    narrow_first(out + i, widen(rounded) * weight, width - i);
  }
}

void normalise_rows(RmsNorm norm, const char* in, char* out, Dtype dtype, int64_t rows) {
  with_storage<float>(dtype, [=]<class S>(S) {
    for (int64_t i = 0; i < rows * norm.width; i += norm.width) {
      normalise_row(norm, reinterpret_cast<const S*>(in) + i, reinterpret_cast<S*>(out) + i);
    }
  });
}

}  // namespace
}  // namespace surescore::layers

template <>
const surescore::layers::PointwiseKernels&
surescore::kernels_for<surescore::layers::PointwiseKernels, surescore::simd::kIsa>() {
  static constexpr layers::PointwiseKernels table{layers::activate_range, layers::normalise_rows};
  return table;
}
