// How often each unit of a piece comes up in uniform draws. For kernels_simd.cpp only.
//
// Independent Poisson counts, given their total, are the tally of that many uniform draws. So each
// unit gets a Poisson count with a mean just under 1, from one random byte, and the few draws that
// are still owed are made one by one. If the counts overshoot, every draw is. Either way the tally
// is exactly multinomial.
#pragma once

#include "resampling/kernels.h"
#include "simd/philox.h"

namespace surescore::resampling {
namespace {

using namespace simd;

// A Poisson distribution, split into whole 256ths for the counts 0 to 4, and what those leave.
struct PoissonTable {
  static constexpr int kCommon = 5, kCounts = 20;

  double mean;
  int8_t common[kCommon] = {};  // A byte up to common[k] gives at most k. Above all, it is rare.
  uint64_t rare[kCounts] = {};  // Likewise for a rare byte's 63 further bits.

  constexpr explicit PoissonTable(double mean) : mean(mean) {
    double mass[kCounts], total = 0, left = 0;
    for (int k = 0; k < kCounts; ++k) total += mass[k] = k ? mass[k - 1] * mean / k : 1;
    for (int k = 0, taken = INT8_MIN - 1; k < kCounts; ++k) {
      mass[k] *= 256 / total;
      if (k < kCommon) {
        common[k] = static_cast<int8_t>(taken += static_cast<int>(mass[k]));
        mass[k] -= static_cast<int>(mass[k]);
      }
      mass[k] = left += mass[k];
    }
    for (int k = 0; k < kCounts; ++k) rare[k] = static_cast<uint64_t>(mass[k] / left * 0x1p63);
  }

  int rare_count(uint64_t bits) const {
    int count = 0;
    for (int k = 0; k < 6; ++k) count += bits >= rare[k];
    while (bits >= rare[count]) ++count;
    return count;
  }
};

// Each of these means leaves only two bytes of 256 rare.
constexpr PoissonTable kPoissonTables[] = {PoissonTable(0.98), PoissonTable(0.94),
                                           PoissonTable(0.86)};
constexpr int kLeastForPoisson = 160;

// Counts are bytes: their mean is about 1, and 256 is less likely than 10^-400.
struct Tally {
  alignas(64) uint8_t counts[kPieceUnits + 4 * kFillSlack];
};

class Tallier {
 public:
  // The counts are followed by zeros up to a multiple of 64.
  static void run(const PieceDraws& draws, int size, Tally& tally) {
    Tallier tallier(draws.stream, size, tally.counts);
    int64_t drawn = 0;
    for (const PoissonTable& table : kPoissonTables) {
      if (size < kLeastForPoisson) break;
      const double margin = draws.count - table.mean * size;
      if (margin < 0 || margin * margin < size) continue;  // It would overshoot too often.
      drawn = tallier.draw_poisson(table);
      break;
    }
    if (drawn > draws.count) drawn = 0;
    for (int i = 0; drawn == 0 && i < size; i += 64) store(tally.counts + i, Fixed<uint8_t, 64>{});
    tallier.draw_singly(draws.count - drawn);
  }

 private:
  using Bytes = Fixed<int8_t, kBytes ? kBytes : 16>;
  static constexpr int kBlockBytes = 4 * kBlockWords, kMostGroups = kPieceUnits / 64;

  Tallier(const Stream& stream, int size, uint8_t* counts)
      : philox_(stream), size_(size), counts_(counts) {}

  void fill(int bytes, void* out) {
    const int blocks = (bytes + kBlockBytes - 1) / kBlockBytes;
    philox_.fill(block_, blocks, out);
    block_ += blocks;
  }

  // Returns the total.
  int draw_poisson(const PoissonTable& table) {
    fill(size_, counts_);
    store(counts_ + size_, Fixed<int8_t, 64>{} + INT8_MIN);
    uint8_t* const counts = counts_;
    const int groups = (size_ + 63) / 64;
    Bytes edges[table.kCommon];
    for (int k = 0; k < table.kCommon; ++k) edges[k] = Bytes{} + table.common[k];
    const int8_t last_common = table.common[table.kCommon - 1];

    uint64_t rare[kMostGroups];  // A bit for each rare byte, in the groups of 64 that have any.
    int group_of[kMostGroups], n_masks = 0, total = 0;
    for (int group = 0; group < groups;) {
      Bytes sums = {};  // Emptied every 16 vectors, before it can overflow.
      for (const int end = lesser<int>(groups, group + sizeof(Bytes) / 4); group < end; ++group) {
        rare[n_masks] = bytes_above(counts + 64 * group, last_common);
        group_of[n_masks] = group;
        n_masks += rare[n_masks] != 0;
        for (int i = 0; i < 64; i += sizeof(Bytes)) {
          const auto bytes = load<Bytes>(counts + 64 * group + i);
          Bytes count = {};
          for (int k = 0; k + 1 < table.kCommon; ++k) count -= bytes > edges[k];
          store(counts + 64 * group + i, count);
          sums += count;
        }
      }
      for (unsigned i = 0; i < sizeof(Bytes); ++i) total += sums[i];
    }

    // Each round settles one rare byte in every group that has any left, so no branch is a guess.
    while (n_masks > 0) {
      alignas(64) uint64_t bits[kMostGroups + kFillSlack / 2];
      fill(8 * n_masks, bits);
      int n_left = 0;
      for (int i = 0; i < n_masks; ++i) {
        const uint64_t mask = rare[i];
        const int group = group_of[i], count = table.rare_count(bits[i] >> 1);
        counts[64 * group + __builtin_ctzll(mask)] = static_cast<uint8_t>(count);
        total += count - (table.kCommon - 1);
        rare[n_left] = mask & (mask - 1);
        group_of[n_left] = group;
        n_left += rare[n_left] != 0;
      }
      n_masks = n_left;
    }
    return total;
  }

  // 16 bits a draw. A rejected one is tallied out of the way, so that nothing branches.
  void draw_singly(int64_t draws) {
    constexpr int kChunk = 960;
    const uint16_t size = static_cast<uint16_t>(size_), threshold = 65536 % size, bin = size + 64;
    uint8_t* const counts = counts_;
    counts[bin] = 0;
    alignas(64) uint16_t units[kChunk + 2 * kFillSlack];
    while (draws > 0) {
      const int count = static_cast<int>(lesser<int64_t>(draws, kChunk));
      fill(2 * count, units);
      uint16_t rejected = 0;
      for (int i = 0; i < count; ++i) {
        const auto unit = static_cast<uint16_t>(uint32_t{units[i]} * size >> 16);
        const bool biased = static_cast<uint16_t>(units[i] * size) < threshold;
        units[i] = biased ? bin : unit;
        rejected += biased;
      }
#pragma GCC unroll 4
      for (int i = 0; i < count; ++i) ++counts[units[i]];
      draws -= count - rejected;
    }
  }

  const Philox philox_;
  const int size_;
  uint8_t* const counts_;
  uint32_t block_ = 0;
};

}  // namespace
}  // namespace surescore::resampling
