// Whether a sum is smooth, judged by its characteristic function.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "resampling/tilt.h"

namespace surescore::resampling {
namespace {

constexpr int kMostCells = 1 << 15;
constexpr double kPi = std::numbers::pi;

struct Waves {
  std::vector<float> real, imaginary;
};

// Place half + j holds exp(-i pi j / half), for each power of two `half`.
const Waves kTurns = [] {
  Waves turns{std::vector<float>(kMostCells), std::vector<float>(kMostCells)};
  for (int half = 1; half < kMostCells; half *= 2) {
    for (int j = 0; j < half; ++j) {
      turns.real[half + j] = static_cast<float>(std::cos(kPi * j / half));
      turns.imaginary[half + j] = static_cast<float>(-std::sin(kPi * j / half));
    }
  }
  return turns;
}();

int reversed(uint32_t place, int bits) {
  place = (place & 0x5555) << 1 | (place >> 1 & 0x5555);
  place = (place & 0x3333) << 2 | (place >> 2 & 0x3333);
  place = (place & 0x0f0f) << 4 | (place >> 4 & 0x0f0f);
  return ((place & 0xff) << 8 | place >> 8) >> (16 - bits);
}

// Cooley and Tukey's transform, of cells that are stored in bit-reversed order.
void transform(float* __restrict real, float* __restrict imaginary, int size) {
  for (int half = 1; half < size; half *= 2) {
    const float *const cosine = &kTurns.real[half], *const sine = &kTurns.imaginary[half];
    for (int first = 0; first < size; first += 2 * half) {
      for (int j = 0, a = first, b = first + half; j < half; ++j, ++a, ++b) {
        const float x = real[b] * cosine[j] - imaginary[b] * sine[j];
        const float y = real[b] * sine[j] + imaginary[b] * cosine[j];
        real[b] = real[a] - x, imaginary[b] = imaginary[a] - y;
        real[a] += x, imaginary[a] += y;
      }
    }
  }
}

}  // namespace

double lumpiness(const TiltedSum& sum, double root) {
  const int bits = root < 2 ? 9 : root < 8 ? 13 : 15;  // Far out, finer lumps matter.
  const int size = 1 << bits;
  // With values in standard deviations of the sum, the transform has whole frequencies.
  const double deviation = std::sqrt(sum.variance), scale = size / (2 * kPi * deviation);
  const int last = sum.is_whole ? std::min<double>(size / 2, kPi * deviation) : size / 2;
  std::vector<double> log_heights(last + 1);
  std::vector<float> cells(2 * size);
  for (const Stratum& stratum : sum.strata) {
    std::ranges::fill(cells, 0.0f);
    for (const Unit& unit : stratum.units) {
      const auto cell = static_cast<uint32_t>(std::llrint((unit.value - stratum.mean) * scale));
      cells[reversed(cell % size, bits)] += static_cast<float>(unit.weight());
    }
    const float *const real = &cells[0], *const imaginary = &cells[size];
    transform(&cells[0], &cells[size], size);
    for (int k = 0; k <= last; ++k) {
      const float length = std::sqrt(real[k] * real[k] + imaginary[k] * imaginary[k]);
      log_heights[k] += (sum.keeps_counts ? length : real[k]) - real[0];
    }
  }
  double total = 0;
  for (int k = 6; k <= last; ++k) {
    if (log_heights[k] > -16) total += std::exp(log_heights[k]) * std::min((root + 1) / k, 1.0);
  }
  return total;
}

}  // namespace surescore::resampling
