#include "ranking/tournaments.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <stdexcept>
#include <vector>

#include "ranking/kernels.h"
#include "runtime/dispatch.h"
#include "runtime/memory.h"
#include "runtime/threads.h"

namespace surescore::ranking {
namespace {

using Words = std::vector<uint32_t>;

// Equal random bits leave players in order of number, which this many make too rare to matter.
constexpr int kLeastRandomBits = 10;

// Batcher's merge exchange (Knuth, volume 3, algorithm 5.2.2M).
Words sorting_network(uint32_t size) {
  Words network;
  const uint32_t top = std::bit_ceil(size) / 2;
  for (uint32_t p = top; p > 0; p /= 2) {
    for (uint32_t q = top, r = 0, d = p; d > 0; d = q - p, q /= 2, r = p) {
      for (uint32_t i = 0; i + d < size; ++i) {
        if ((i & p) == r) network.insert(network.end(), {i, i + d});
      }
    }
  }
  return network;
}

// [benchmarks, models]: how many others each model beats.
Words strengths_in(const Tables& tables, int64_t resample) {
  Words strengths;
  for (int64_t k = 0; k < tables.repeats.columns; ++k) {
    const std::span row(tables.row(resample, k), tables.models);
    std::vector<double> sorted(row.begin(), row.end());
    std::ranges::sort(sorted);
    for (const double score : row) {
      strengths.push_back(std::ranges::lower_bound(sorted, score) - sorted.begin());
    }
  }
  strengths.resize(strengths.size() + kShortTable);
  return strengths;
}

// The benchmark of each round.
Words schedule_of(const Tables& tables, int64_t resample) {
  Words schedule;
  for (int64_t k = 0; k < tables.repeats.columns; ++k) {
    for (int repeat = 0; repeat < tables.repeats(resample, k); ++repeat) schedule.push_back(k);
  }
  return schedule;
}

}  // namespace

void count_votes(const Tables& tables, double* out) {
  const int64_t models = tables.models, benchmarks = tables.repeats.columns;
  parallel_for(tables.repeats.rows, 1, [&](int64_t b, int64_t) {
    double* const borda = out + b * 3 * models;
    double *const copeland = borda + models, *const rate = copeland + models;
    std::vector<double> margin(models), counted(models), sorted;
    std::fill_n(borda, 3 * models, 0.0);
    for (int64_t k = 0; k < benchmarks; ++k) {
      const double *const row = tables.row(b, k), weight = tables.repeats(b, k);
      sorted.clear();
      std::copy_if(row, row + models, std::back_inserter(sorted), [](double x) { return x == x; });
      std::ranges::sort(sorted);
      for (int64_t m = 0; m < models && sorted.size() > 1; ++m) {
        if (std::isnan(row[m])) continue;
        const auto [first, end] = std::equal_range(sorted.begin(), sorted.end(), row[m]);
        const double beaten = (first - sorted.begin()) + (end - first - 1) / 2.0;
        borda[m] += weight * beaten;
        rate[m] += weight * beaten / (sorted.size() - 1);
        counted[m] += weight;
      }
    }
    for (int64_t m = 0; m < models; ++m) {
      rate[m] /= counted[m];
      std::fill_n(margin.begin(), m, 0.0);
      for (int64_t k = 0; k < benchmarks; ++k) {
        const double *const row = tables.row(b, k), own = row[m], weight = tables.repeats(b, k);
        for (int64_t j = 0; j < m; ++j) {
          margin[j] += (own > row[j] ? weight : 0.0) - (own < row[j] ? weight : 0.0);
        }
      }
      for (int64_t j = 0; j < m; ++j) {
        const double share = (1 + (margin[j] > 0) - (margin[j] < 0)) / 2.0;
        copeland[m] += share;
        copeland[j] += 1 - share;
      }
    }
  });
}

void swiss_points(const Tables& tables, int64_t tournaments, int64_t eliminated,
                  const resampling::Draws& draws, double* out) {
  const auto models = static_cast<uint32_t>(tables.models);
  Words network = sorting_network(models);
  for (uint32_t& place : network) place *= kTournamentLanes;
  const auto fill = kernels<RandomKernels>().fill;
  const auto play_round = kernels<Kernels>().play_round;
  const int number_bits = std::bit_width(models);
  const uint32_t size = models * kTournamentLanes, blocks = size / kBlockWords;
  const Words shared = tables.count == 1 ? strengths_in(tables, 0) : Words{};
  parallel_for(draws.count, 1, [&](int64_t b, int64_t) {
    const Words strengths = shared.empty() ? strengths_in(tables, b) : shared;
    const Words schedule = schedule_of(tables, b);
    const size_t rounds = schedule.size();
    const int point_shift = 31 - std::bit_width(rounds);
    if (point_shift - number_bits < kLeastRandomBits) {
      throw std::invalid_argument("a Swiss system cannot take so many models and benchmarks");
    }
    Aligned<uint32_t> keys(size), scratch(size), random(size + kFillSlack);
    Round round{static_cast<int>(models),
                1u << point_shift,
                (1u << number_bits) - 1,
                0,
                network.data(),
                std::ssize(network) / 2,
                nullptr,
                random.data()};
    double* const mean = out + b * models;
    std::fill_n(mean, models, 0.0);
    for (int64_t first = 0; first < tournaments; first += kTournamentLanes) {
      check_interrupt();
      const Stream stream = draws.stream(resampling::Purpose::kSortKeys, b, first);
      for (uint32_t i = 0; i < size; ++i) keys[i] = kStillIn | i / kTournamentLanes;
      for (size_t k = 0; k < rounds; ++k) {
        fill(stream, k * blocks, blocks, random.data());
        round.eliminated = k ? eliminated : 0;
        round.strength = &strengths[size_t{schedule[k]} * models];
        play_round(round, keys.data(), scratch.data());
      }
      for (uint32_t i = 0; i < size; ++i) {
        if (first + i % kTournamentLanes >= tournaments) continue;
        mean[keys[i] & round.number_mask] += (keys[i] & ~kStillIn) >> point_shift;
      }
    }
    for (uint32_t m = 0; m < models; ++m) mean[m] /= tournaments;
  });
}

}  // namespace surescore::ranking
