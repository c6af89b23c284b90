// Activation functions. Unlike torch's, they round a number alike wherever it lies in an array.
#pragma once

#include <cstdint>

#include "simd/storage.h"

namespace surescore::layers {

enum class Activation { kSilu, kGelu, kGeluTanh };

struct PointwiseKernels {
  // Both arrays are contiguous, and narrower than float64.
  void (*activate)(Activation, const char* in, char* out, Dtype, int64_t count);
};

void activate(Activation activation, const char* in, char* out, Dtype dtype, int64_t count);

}  // namespace surescore::layers
