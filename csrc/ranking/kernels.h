// One round of several Swiss-system tournaments at once, each in its own vector lane.
#pragma once

#include <cstdint>

namespace surescore::ranking {

// The same on every instruction set, so that all of them play the same tournaments.
inline constexpr int kTournamentLanes = 16;
inline constexpr int kShortTable = 32;

// A player is a key. From the top bit down: whether it is still in, its points, random bits, and
// its number. Sorting the keys thus lines up each group of equal points in random order.
inline constexpr uint32_t kStillIn = 1u << 31;

struct Round {
  int players;
  uint32_t one_point, number_mask;
  uint32_t eliminated;  // How many of the lowest group leave before play.
  const uint32_t*
      network;  // Pairs of offsets in the keys to compare and exchange, which sort them.
  int64_t comparisons;
  const uint32_t* strength;  // By number, and followed by room for kShortTable more.
  const uint32_t* random;    // [players, lanes]
};

struct Kernels {
  // `keys` and `scratch` are [players, lanes].
  void (*play_round)(const Round&, uint32_t* keys, uint32_t* scratch);
};

}  // namespace surescore::ranking
