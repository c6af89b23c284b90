#include "layers/pointwise.h"

#include "runtime/dispatch.h"
#include "runtime/threads.h"

namespace surescore::layers {

void activate(Activation activation, const char* in, char* out, Dtype dtype, int64_t count) {
  const auto kernel = kernels<PointwiseKernels>().activate;
  const int64_t item = bytes_of(dtype);
  parallel_for(count, grain_for(count, 4), [&](int64_t begin, int64_t end) {
    kernel(activation, in + begin * item, out + begin * item, dtype, end - begin);
  });
}

void normalise(RmsNorm norm, const char* in, char* out, Dtype dtype, int64_t rows) {
  const auto kernel = kernels<PointwiseKernels>().normalise;
  const int64_t stride = norm.width * bytes_of(dtype);
  parallel_for(rows, grain_for(rows, 2 * norm.width), [&](int64_t begin, int64_t end) {
    kernel(norm, in + begin * stride, out + begin * stride, dtype, end - begin);
  });
}

}  // namespace surescore::layers
