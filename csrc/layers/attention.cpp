#include "layers/attention.h"

#include <algorithm>
#include <vector>

#include "runtime/dispatch.h"
#include "runtime/memory.h"
#include "runtime/threads.h"

namespace surescore::layers {
namespace {

// A root's parent is -1.
std::vector<int32_t> parents_of(const int64_t* ends, int32_t nodes) {
  std::vector<int32_t> parents(nodes);
  for (int32_t node = 0; node < nodes; ++node) {
    int32_t above = node - 1;
    while (above >= 0 && ends[above] <= node) above = parents[above];
    parents[node] = above;
  }
  return parents;
}

// The nodes from `first` to `last` attend to one another, and to the ancestors of the first.
std::vector<int32_t> keys_of(const Attention& attention, const std::vector<int32_t>& parents,
                             int32_t first, int32_t last) {
  const int64_t *const positions = attention.positions, *const starts = attention.window_starts;
  const int64_t earliest =
      std::max<int64_t>(*std::min_element(starts + first, starts + last + 1), 0);
  std::vector<int32_t> keys;
  for (int32_t node = last; node >= 0; node = node > first ? node - 1 : parents[node]) {
    if (positions[node] >= earliest) {
      keys.push_back(node);
    } else if (node < first && positions[node] >= 0) {
      break;  // The window ends here. A negative position only marks a masked node.
    }
  }
  std::reverse(keys.begin(), keys.end());
  const auto by_block = [=](int32_t a, int32_t b) {
    return positions[a] / kBlockPositions < positions[b] / kBlockPositions;
  };
  if (!std::is_sorted(keys.begin(), keys.end(), by_block)) {
    std::stable_sort(keys.begin(), keys.end(), by_block);
  }
  return keys;
}

}  // namespace

void attend(const Attention& attention) {
  const Heads &query = attention.query, &key = attention.key;
  const std::vector<int32_t> parents = parents_of(attention.ends, key.nodes);
  const int64_t group = query.count / key.count, queries = query.nodes * group;
  const int64_t tiles = (queries + kTileQueries - 1) / kTileQueries, past = key.nodes - query.nodes;
  const int64_t cost = std::min(queries, kTileQueries) * key.nodes * key.depth / 8;
  const auto kernel = kernels<AttentionKernels>().attend;
  parallel_for(tiles * key.count, grain_for(tiles * key.count, cost), [&](int64_t i, int64_t end) {
    thread_local Aligned<float> workspace;
    workspace.resize(std::max<size_t>(workspace.size(), workspace_floats(attention)));
    for (; i < end; ++i) {
      // Late tiles have the most keys, so they go first and the threads finish together.
      const int64_t first = (tiles - 1 - i % tiles) * kTileQueries;
      const int64_t count = std::min(kTileQueries, queries - first);
      const auto keys =
          keys_of(attention, parents, past + first / group, past + (first + count - 1) / group);
      kernel(attention, {i / tiles, first, count, keys.data(), std::ssize(keys)}, workspace.data());
    }
  });
}

}  // namespace surescore::layers
