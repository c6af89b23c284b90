// The vector kernel for one tile of attention's queries.
#pragma once

#include <cstdint>

#include "simd/storage.h"

namespace surescore::layers {

// [head, node, depth], with contiguous rows. Strides are in bytes.
struct Heads {
  const char* data;
  int64_t count, nodes, depth, head_stride, node_stride;
};

// Nodes are in depth-first order, and the last of the keys' nodes are the queries'. Node i attends
// to node j if j <= i < ends[j] and positions[j] >= window_starts[i].
struct Attention {
  Dtype dtype;
  Heads query, key, value;
  const int64_t *ends, *positions, *window_starts;
  float scale, softcap;  // A cap of 0 is none.
  const float* sinks;    // For each head, a logit that has no value. May be null.
  char* out;             // [node, head, depth], contiguous.
};

// The running softmax takes the keys in blocks of so many positions. A query therefore meets its
// own keys in the same blocks whatever else is in the forest, and every other key adds exactly 0.
inline constexpr int64_t kBlockPositions = 96;
inline constexpr int64_t kTileQueries = 128;
// A block has keys from the ancestors of a tile, and from the tile's own nodes.
inline constexpr int64_t kBlockKeys = 240;
static_assert(kBlockKeys >= kBlockPositions + kTileQueries);

// Queries that share a head of keys. They are numbered by node, and then by head within the group.
struct QueryTile {
  int64_t key_head, first, count;
  const int32_t* keys;  // All that any of them attends to, by block and then in the nodes' order.
  int64_t n_keys;
};

// Rows in the workspace are padded to whole vectors, and to whole blocks of registers.
static constexpr int64_t padded_depth(int64_t depth) { return (depth + 47) / 48 * 48; }

static constexpr int64_t workspace_floats(const Attention& attention) {
  const int64_t depths = padded_depth(attention.key.depth) + padded_depth(attention.value.depth);
  return (kTileQueries + kBlockKeys) * depths + kBlockKeys * kTileQueries;
}

struct AttentionKernels {
  void (*attend)(const Attention&, const QueryTile&, float* workspace);
};

}  // namespace surescore::layers
