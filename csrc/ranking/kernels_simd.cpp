#include "ranking/kernels.h"
#include "simd/vector.h"

namespace surescore::ranking {
namespace {

// A comparison gives all ones, which is -1, where it holds.
constexpr int kWidth = (simd::kBytes ? simd::kBytes : 16) / 4;
using Lanes = simd::Fixed<uint32_t, kWidth>;

inline Lanes get(const uint32_t* rows, int64_t row) {
  return simd::load<Lanes>(rows + row * kTournamentLanes);
}

inline void put(uint32_t* rows, int64_t row, Lanes value) {
  __builtin_memcpy(rows + row * kTournamentLanes, &value, sizeof value);
}

// The lowest group comes first among those still in, and in random order. Two always remain.
void eliminate(const Round& round, uint32_t* keys) {
  Lanes lowest{}, gone{};
  for (int i = 0; i + 2 < round.players; ++i) {
    const Lanes key = get(keys, i), level = key & -round.one_point;
    lowest = lowest < kStillIn ? level : lowest;
    const auto leaves = Lanes((key >= kStillIn) & (level == lowest) & (gone < round.eliminated));
    gone -= leaves;
    put(keys, i, key ^ (leaves & kStillIn));
  }
}

inline Lanes strengths_of(const Round& round, const uint32_t* players) {
#if defined(SURESCORE_TARGET_AVX2) || defined(SURESCORE_TARGET_AVX512)
  if (round.number_mask < kShortTable) {
    return simd::look_up_in_32(round.strength, get(players, 0) & round.number_mask);
  }
#endif
  Lanes found{};
#pragma GCC unroll 16
  for (int lane = 0; lane < kWidth; ++lane) {
    found[lane] = round.strength[players[lane] & round.number_mask];
  }
  return found;
}

// `round` is a copy, which no store to the keys can change.
void play_lanes(const Round round, uint32_t* keys, uint32_t* strengths) {
  const uint32_t random_mask = (round.one_point - 1) & ~round.number_mask;
  for (int i = 0; i < round.players; ++i) {
    put(keys, i, (get(keys, i) & ~random_mask) | (get(round.random, i) & random_mask));
  }
#pragma GCC unroll 4
  for (int64_t c = 0; c < round.comparisons; ++c) {
    uint32_t *const first = keys + round.network[2 * c], *const second =
                                                             keys + round.network[2 * c + 1];
    const Lanes a = get(first, 0), b = get(second, 0);
    put(first, 0, a < b ? a : b);
    put(second, 0, a < b ? b : a);
  }
  if (round.eliminated) eliminate(round, keys);
  for (int i = 0; i < round.players; ++i) {
    put(strengths, i, strengths_of(round, keys + i * kTournamentLanes));
  }

  // Neighbours with equal points meet, unless the first has just played. The last bit of a random
  // word is in no key, so it is a fresh coin for a tie.
  Lanes before = get(keys, 0), has_played{};
  for (int i = 1; i < round.players; ++i) {
    const Lanes own = get(keys, i);
    const auto is_level = Lanes(((own ^ before) & -round.one_point) == 0);
    has_played = is_level & Lanes(own >= kStillIn) & ~has_played;
    const auto wins = Lanes(get(strengths, i) + (get(round.random, i) & 1) > get(strengths, i - 1));
    put(keys, i - 1, get(keys, i - 1) + (has_played & ~wins & round.one_point));
    put(keys, i, own + (has_played & wins & round.one_point));
    before = own;
  }
}

void play_round(const Round& round, uint32_t* keys, uint32_t* scratch) {
  Round part = round;
  for (int lane = 0; lane < kTournamentLanes; lane += kWidth, part.random += kWidth) {
    play_lanes(part, keys + lane, scratch + lane);
  }
}

}  // namespace
}  // namespace surescore::ranking

template <>
const surescore::ranking::Kernels&
surescore::kernels_for<surescore::ranking::Kernels, surescore::simd::kIsa>() {
  static constexpr ranking::Kernels table{ranking::play_round};
  return table;
}
