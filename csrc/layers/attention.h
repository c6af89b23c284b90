// Attention over a forest of tokens, without gradients.
#pragma once

#include "layers/attention_kernels.h"

namespace surescore::layers {

// Sums are in float32. A query's result depends only on the keys and values that it attends to, as
// long as the other values are finite. A query that attends to none gets zeros.
void attend(const Attention& attention);

}  // namespace surescore::layers
