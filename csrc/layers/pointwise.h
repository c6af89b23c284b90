// Activations and norms. They round a token's numbers alike wherever it lies in an array.
#pragma once

#include <cstdint>

#include "simd/storage.h"

namespace surescore::layers {

enum class Activation { kSilu, kGelu, kGeluTanh };

// As in Llama, a row is rounded to its own type before it is multiplied by the weight.
struct RmsNorm {
  const char* weight;
  int64_t width;
  float epsilon;
};

// All arrays are contiguous, and of one type that is narrower than float64.
struct PointwiseKernels {
  void (*activate)(Activation, const char* in, char* out, Dtype, int64_t count);
  void (*normalise)(RmsNorm, const char* in, char* out, Dtype, int64_t rows);
};

void activate(Activation activation, const char* in, char* out, Dtype dtype, int64_t count);
void normalise(RmsNorm norm, const char* in, char* out, Dtype dtype, int64_t rows);

}  // namespace surescore::layers
