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

void butterflies(float* __restrict a_real, float* __restrict a_imaginary, float* __restrict b_real,
                 float* __restrict b_imaginary, int half) {
  const float *const cosine = &kTurns.real[half], *const sine = &kTurns.imaginary[half];
  for (int j = 0; j < (half & ~3); ++j) {
    const float x = b_real[j] * cosine[j] - b_imaginary[j] * sine[j];
    const float y = b_real[j] * sine[j] + b_imaginary[j] * cosine[j];
    b_real[j] = a_real[j] - x, b_imaginary[j] = a_imaginary[j] - y;
    a_real[j] += x, a_imaginary[j] += y;
  }
}

// Cooley and Tukey's transform, of cells that are stored in bit-reversed order.
void transform(float* real, float* imaginary, int size) {
  for (int i = 0; i < size; i += 4) {  // The first two stages multiply nothing.
    float *const x = real + i, *const y = imaginary + i;
    const float x_even = x[0] + x[1], x_odd = x[2] + x[3], x_a = x[0] - x[1], x_b = x[2] - x[3];
    const float y_even = y[0] + y[1], y_odd = y[2] + y[3], y_a = y[0] - y[1], y_b = y[2] - y[3];
    x[0] = x_even + x_odd, x[1] = x_a + y_b, x[2] = x_even - x_odd, x[3] = x_a - y_b;
    y[0] = y_even + y_odd, y[1] = y_a - x_b, y[2] = y_even - y_odd, y[3] = y_a + x_b;
  }
  for (int half = 4; half < size; half *= 2) {
    for (int a = 0; a < size; a += 2 * half) {
      butterflies(real + a, imaginary + a, real + a + half, imaginary + a + half, half);
    }
  }
}

}  // namespace

double lumpiness(const TiltedSum& sum, double root) {
  // A lattice that is too fine for these cells moves the tail by under 0.9%.
  const double hazard = root / 2 + std::sqrt(root * root / 4 + 0.64);
  double doubt = 0;
  for (const Stratum& stratum : sum.strata) doubt += stratum.doubt;
  int bits = 10;
  while (1 << bits < kMostCells && !(1 << bits >= std::max(1050 * hazard, 16 * std::sqrt(doubt))))
    ++bits;
  const int size = 1 << bits, half = size / 2;
  // With values in standard deviations of the sum, the transform has whole frequencies.
  const double deviation = std::sqrt(sum.variance), scale = size / (2 * kPi * deviation);
  const int last = sum.is_whole ? std::min<double>(size / 3, kPi * deviation) : size / 3;
  std::vector<float> log_heights(last + 1, static_cast<float>(-doubt)), cells(size);
  float *const real = &cells[0], *const imaginary = &cells[half];
  for (const Stratum& stratum : sum.strata) {
    // A value is shared between two cells. Even cells are real parts, and odd ones imaginary.
    std::ranges::fill(cells, 0.0f);
    const auto add = [&](uint32_t cell, double weight) {
      cells[cell % 2 * half + reversed(cell / 2 & (half - 1), bits - 1)] +=
          static_cast<float>(weight);
    };
    // That would blur a crowd of values close to the origin, so those go by Taylor's series.
    const double origin = sum.keeps_counts ? typical_value(stratum) : 0;
    double moments[5] = {};
    for (const Unit& unit : stratum.units) {
      const double place = std::clamp((unit.value - origin) * scale, -1e15, 1e15);
      if (std::abs(place) < 0.5) {
        double term = unit.weight();
        for (double& moment : moments) moment += term, term *= place;
        continue;
      }
      const int64_t cell = static_cast<int64_t>(place) - (place < 0);
      add(cell, unit.weight() * (cell + 1 - place));
      add(cell + 1, unit.weight() * (place - cell));
    }
    transform(real, imaginary, half);
    const float *const cosine = &kTurns.real[half], *const sine = &kTurns.imaginary[half];
    const float of_count = sum.keeps_counts, turn = 2 * kPi / size;
    const float m0 = moments[0], m1 = moments[1], m2 = moments[2] / 2, m3 = moments[3] / 6,
                m4 = moments[4] / 24;
    for (int k = 1; k <= last; ++k) {
      const float a = imaginary[k] + imaginary[half - k], b = real[half - k] - real[k];
      // Undoes the most by which sharing can have shrunk a wave.
      const float gain = 1 / std::sqrt(2 + 2 * cosine[k]), t = k * turn, square = t * t;
      const float x = gain * (real[k] + real[half - k] + a * cosine[k] - b * sine[k]) + m0 -
                      square * (m2 - square * m4);
      const float y = gain * (imaginary[k] - imaginary[half - k] + a * sine[k] + b * cosine[k]) -
                      t * (m1 - square * m3);
      log_heights[k] += of_count * std::sqrt(x * x + y * y) + (1 - of_count) * x;
    }
  }
  double total = 0;
  for (int k = 6; k <= last; ++k) {
    if (log_heights[k] > -16) total += std::exp(log_heights[k]) * std::min((root + 1) / k, 1.0);
  }
  return total;
}

}  // namespace surescore::resampling
