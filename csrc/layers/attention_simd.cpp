// Each lane is a query, so the softmax needs no sum across lanes, and no lane affects another. A
// block of keys and values is widened once, and then meets the tile's queries a panel at a time.
#include "layers/attention_kernels.h"
#include "simd/math.h"

namespace surescore::layers {
namespace {

using namespace simd;
using I32 = Vec<int32_t>;

constexpr int kCount = kLanes<float>;
constexpr int kRows = 6, kVectors = kRegisters / 8, kWidth = kVectors * kCount;
static_assert(kTileQueries % kWidth == 0 && kBlockKeys % kRows == 0);
static_assert(padded_depth(1) % kRows == 0 && padded_depth(1) % kCount == 0);

// out[i, lane] = the sum over k of a[i * row_pitch + k * step] * panel[k, lane], for kRows rows.
// With `kept`, that share of each lane's old value is added.
[[gnu::noinline]] void multiply(const float* a, int64_t row_pitch, int64_t step, const float* panel,
                                int64_t depth, float* out, const F32* kept) {
  F32 block[kRows][kVectors] = {};
#pragma GCC unroll 4
  for (; depth > 0; --depth, a += step, panel += kWidth) {
    F32 line[kVectors];
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) line[j] = load<F32>(panel + j * kCount);
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) {
      const F32 factor = splat(a[i * row_pitch]);
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) block[i][j] = multiply_add(factor, line[j], block[i][j]);
    }
  }
#pragma GCC unroll 6
  for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) {
      float* const sum = out + i * kWidth + j * kCount;
      store(sum, kept ? multiply_add(load<F32>(sum), kept[j], block[i][j]) : block[i][j]);
    }
  }
}

F32 exponential(F32 x) { return Exp2<float>(x, static_cast<float>(kLog2E)).value(); }

template <class S>
class Tile {
 public:
  Tile(const Attention& attention, const QueryTile& tile, float* workspace)
      : attention_(attention),
        tile_(tile),
        group_(attention.query.count / attention.key.count),
        past_(attention.key.nodes - attention.query.nodes),
        key_pitch_(padded_depth(attention.key.depth)),
        value_pitch_(padded_depth(attention.value.depth)),
        queries_(workspace),
        sums_(queries_ + kTileQueries * key_pitch_),
        keys_(sums_ + kTileQueries * value_pitch_),
        values_(keys_ + kBlockKeys * key_pitch_),
        scores_(values_ + kBlockKeys * value_pitch_) {}

  void run() {
    for (int lane = 0; lane < tile_.count; lane += kWidth) begin(lane);
    const int32_t* const end = tile_.keys + tile_.n_keys;
    for (const int32_t* keys = tile_.keys; keys < end;) {
      const int64_t block = attention_.positions[*keys] / kBlockPositions;
      int count = 0;
      for (; keys + count < end && count < kBlockKeys; ++count) {
        if (attention_.positions[keys[count]] / kBlockPositions != block) break;
        widen_row(attention_.key, keys[count], keys_ + count * key_pitch_);
        widen_row(attention_.value, keys[count], values_ + count * value_pitch_);
      }
      for (int lane = 0; lane < tile_.count; lane += kWidth) add_block(lane, keys, count);
      keys += count;
    }
    for (int lane = 0; lane < tile_.count; lane += kCount) finish(lane);
  }

 private:
  static const char* row_of(const Heads& heads, int64_t head, int64_t node) {
    return heads.data + head * heads.head_stride + node * heads.node_stride;
  }

  // Where a lane's first number lies, in panels of [pitch, kWidth].
  static int64_t lane_offset(int lane, int64_t pitch) {
    return lane / kWidth * kWidth * pitch + lane % kWidth;
  }

  void widen_row(const Heads& heads, int64_t node, float* out) const {
    const S* const row = reinterpret_cast<const S*>(row_of(heads, tile_.key_head, node));
    for (int64_t k = 0, depth = heads.depth; k < depth; k += kCount) {
      store(out + k, widen_first(row + k, depth - k));
    }
  }

  // Packs a panel's queries. Lanes past the tile's end repeat its last query.
  void begin(int first) {
    const Heads& query = attention_.query;
    for (int lane = first; lane < first + kWidth; ++lane) {
      const int64_t number = tile_.first + lesser<int64_t>(lane, tile_.count - 1);
      heads_[lane] = tile_.key_head * group_ + number % group_;
      nodes_[lane] = past_ + number / group_;
      window_starts_[lane] = attention_.window_starts[nodes_[lane]];
      // The peak is kept finite, so that a masked score less the peak is never NaN.
      const float sink = attention_.sinks ? attention_.sinks[heads_[lane]] : -kInfinity<float>;
      peaks_[lane] = sink < -__FLT_MAX__ ? -__FLT_MAX__ : sink;
      masses_[lane] = sink < -__FLT_MAX__ ? 0 : 1;
    }
    for (int lane = first; lane < first + kWidth; lane += kCount) {
      for (int64_t k = 0; k < query.depth; k += kCount) {
        float* const square = queries_ + lane_offset(lane, key_pitch_) + k * kWidth;
        store_transposed<float>(square, kWidth, [&](int i) {
          const char* const row = row_of(query, heads_[lane + i], nodes_[lane + i] - past_);
          return widen_first(reinterpret_cast<const S*>(row) + k, query.depth - k) *
                 attention_.scale;
        });
      }
    }
    __builtin_memset(sums_ + first * value_pitch_, 0, kWidth * value_pitch_ * sizeof(float));
  }

  void add_block(int lane, const int32_t* keys, int count) {
    while (count && keys[count - 1] > nodes_[lane + kWidth - 1]) --count;
    if (!count) return;
    for (int i = 0; i < count; i += kRows) {
      multiply(keys_ + i * key_pitch_, key_pitch_, 1, queries_ + lane * key_pitch_,
               attention_.key.depth, scores_ + i * kWidth, nullptr);
    }
    if (const float cap = attention_.softcap) {
      for (float* score = scores_; score < scores_ + count * kWidth; score += kCount) {
        store(score, tanh<float>(load<F32>(score) * (1 / cap)) * cap);
      }
    }
    mask(lane, keys, count);
    F32 kept[kVectors];
    exponentiate(lane, count, kept);
    for (int64_t k = 0; k < attention_.value.depth; k += kRows) {
      multiply(values_ + k, 1, value_pitch_, scores_, count,
               sums_ + lane * value_pitch_ + k * kWidth, kept);
    }
  }

  void mask(int lane, const int32_t* keys, int count) {
    const int32_t first = nodes_[lane], last = nodes_[lane + kWidth - 1];
    int32_t latest_start = 0;
    for (int j = lane; j < lane + kWidth; ++j) {
      if (window_starts_[j] > latest_start) latest_start = window_starts_[j];
    }
    for (int i = 0; i < count; ++i) {
      const int32_t key = keys[i], end = attention_.ends[key], position = attention_.positions[key];
      if (key <= first && last < end && position >= latest_start) continue;
      for (int j = 0; j < kWidth; j += kCount) {
        const I32 node = load<I32>(nodes_ + lane + j), start = load<I32>(window_starts_ + lane + j);
        const I32 attends = (key <= node) & (node < end) & (position >= start);
        float* const score = scores_ + i * kWidth + j;
        store(score, attends ? load<F32>(score) : splat(-kInfinity<float>));
      }
    }
  }

  // Turns scores into weights under the new peak. `kept` scales what was summed under the old one.
  void exponentiate(int lane, int count, F32* kept) {
    F32 peak[kVectors], mass[kVectors] = {};
    float* const end = scores_ + count * kWidth;
    for (int j = 0; j < kVectors; ++j) peak[j] = load<F32>(peaks_ + lane + j * kCount);
    for (const float* line = scores_; line < end; line += kWidth) {
      for (int j = 0; j < kVectors; ++j) peak[j] = max(peak[j], load<F32>(line + j * kCount));
    }
    for (float* line = scores_; line < end; line += kWidth) {
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) {
        const F32 weight = exponential(load<F32>(line + j * kCount) - peak[j]);
        store(line + j * kCount, weight);
        mass[j] += weight;
      }
    }
    for (int j = 0; j < kVectors; ++j, lane += kCount) {
      kept[j] = exponential(load<F32>(peaks_ + lane) - peak[j]);
      store(peaks_ + lane, peak[j]);
      store(masses_ + lane, multiply_add(load<F32>(masses_ + lane), kept[j], mass[j]));
    }
  }

  void finish(int lane) {
    const int64_t depth = attention_.value.depth;
    const F32 mass = load<F32>(masses_ + lane), share = mass == 0 ? F32{} : 1 / mass;
    const float* const sums = sums_ + lane_offset(lane, value_pitch_);
    for (int64_t k = 0; k < depth; k += kCount) {
      store_transposed<float>(values_ + k, value_pitch_,
                              [&](int i) { return load<F32>(sums + (k + i) * kWidth) * share; });
    }
    for (int i = 0; i < lesser<int64_t>(kCount, tile_.count - lane); ++i) {
      const int64_t row = (nodes_[lane + i] - past_) * attention_.query.count + heads_[lane + i];
      narrow_all(attention_.out + row * depth * sizeof(S), attention_.dtype,
                 values_ + i * value_pitch_, depth);
    }
  }

  const Attention attention_;
  const QueryTile tile_;
  const int64_t group_, past_, key_pitch_, value_pitch_;
  float *const queries_, *const sums_;  // [panel, depth, kWidth]
  float *const keys_, *const values_;   // [key, depth]
  float* const scores_;                 // [key, kWidth]
  int32_t heads_[kTileQueries], nodes_[kTileQueries], window_starts_[kTileQueries];
  float peaks_[kTileQueries], masses_[kTileQueries];
};

void attend_tile(const Attention& attention, const QueryTile& tile, float* workspace) {
  with_storage<float>(attention.dtype,
                      [&]<class S>(S) { Tile<S>(attention, tile, workspace).run(); });
}

}  // namespace
}  // namespace surescore::layers

template <>
const surescore::layers::AttentionKernels&
surescore::kernels_for<surescore::layers::AttentionKernels, surescore::simd::kIsa>() {
  static constexpr layers::AttentionKernels table{layers::attend_tile};
  return table;
}
