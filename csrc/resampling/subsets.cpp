#include "resampling/subsets.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <mutex>
#include <vector>

#include "resampling/kernels.h"
#include "runtime/dispatch.h"
#include "runtime/generator.h"
#include "runtime/threads.h"

namespace surescore::resampling {
namespace {

constexpr int64_t kSlackWords = kFillSlack / 2;

class Masks {
 public:
  Masks(int64_t rows, std::optional<int64_t> size)
      : rows_(rows), words_(divide_up(rows, 64)), size_(size), coins_(words_ + 1 + kSlackWords) {}

  // May write kSlackWords past the mask.
  void draw(const Draws& draws, int64_t index, uint64_t* mask) {
    if (!size_) return toss(draws, index, 0, mask);
    const int64_t fewer = std::min(*size_, rows_ - *size_);
    toss_biased(draws, index, static_cast<unsigned>(256 * fewer / rows_), mask);
    repair(draws, index, fewer, mask);
    if (fewer != *size_) std::transform(mask, mask + words_, mask, std::bit_not{});
  }

 private:
  void toss(const Draws& draws, int64_t index, uint32_t lane, uint64_t* out) const {
    fill_(draws.stream(Purpose::kSigns, index, lane), 0, divide_up(words_, 2), out);
  }

  // Sets each bit with probability chance / 256, by folding in a fair coin for each binary digit.
  void toss_biased(const Draws& draws, int64_t index, unsigned chance, uint64_t* mask) {
    std::fill_n(mask, words_, 0);
    for (int digit = std::countr_zero(chance); digit < 8; ++digit) {
      toss(draws, index, digit, coins_.data());
      if (chance >> digit & 1) {
        std::transform(mask, mask + words_, coins_.data(), mask, std::bit_or{});
      } else {
        std::transform(mask, mask + words_, coins_.data(), mask, std::bit_and{});
      }
    }
    if (rows_ % 64) mask[words_ - 1] &= (uint64_t{1} << rows_ % 64) - 1;
  }

  // Flips random bits until `size` are set. No step favours any row, so every subset of that size
  // is equally likely; and only about sqrt(rows) flips are needed, where a shuffle would touch all.
  void repair(const Draws& draws, int64_t index, int64_t size, uint64_t* mask) const {
    Generator generator(draws.stream(Purpose::kSubsetRepair, index));
    const int64_t excess = kernels<Kernels>().count_bits(mask, words_) - size;
    const uint64_t unwanted = excess > 0;
    for (int64_t left = std::abs(excess); left > 0;) {
      const uint32_t row = generator.below(rows_);
      const uint64_t flip = (mask[row / 64] >> row % 64 & 1) == unwanted;
      mask[row / 64] ^= flip << row % 64;
      left -= flip;
    }
  }

  int64_t rows_, words_;
  std::optional<int64_t> size_;
  std::vector<uint64_t> coins_;
  decltype(RandomKernels::fill) fill_ = kernels<RandomKernels>().fill;
};

// The subsets of some resamples, which are drawn once and summed over any columns.
class Batch {
 public:
  // Keeps masks out of each other's cache sets.
  static int64_t stride_for(int64_t rows) {
    return rows <= 512 ? divide_up(rows, 64) : divide_up(rows, 1024) * 16 + 8;
  }
  static int64_t size_for(int64_t rows, int64_t most) {
    return std::clamp<int64_t>((1 << 20) / stride_for(rows), 8, most);
  }

  Batch(int64_t rows, std::optional<int64_t> size, const Draws& draws, int64_t begin, int64_t end)
      : rows_(rows),
        stride_(stride_for(rows)),
        count_(end - begin),
        masks_(count_ * stride_ + 1 + kSlackWords) {
    Masks source(rows, size);
    for (int64_t b = 0; b < count_; ++b) source.draw(draws, begin + b, &masks_[b * stride_]);
  }

  // `sums` becomes [resamples, width], for the columns from `first` on.
  void sum(const Matrix& values, int64_t first, int width, std::vector<double>& sums) {
    constexpr int64_t kStripWords = 1024;
    const int64_t words = divide_up(rows_, 64);
    const int64_t columns = std::min<int64_t>(width, values.columns - first);
    strip_.resize(std::min(words, kStripWords) * 64 * width);
    sums.assign(count_ * width, 0.0);
    for (int64_t word = 0; word < words; word += kStripWords) {
      check_interrupt();
      const int64_t length = 64 * std::min(kStripWords, words - word);
      const int64_t rows = std::min(length, rows_ - 64 * word);
      for (int64_t i = 0; i < rows; ++i) {
        for (int64_t c = 0; c < columns; ++c)
          strip_[i * width + c] = values(64 * word + i, first + c);
      }
      std::fill(strip_.begin() + rows * width, strip_.end(), 0.0);
      add_subsets_(&masks_[word], stride_, count_, strip_.data(), length, width, sums.data());
    }
  }

 private:
  int64_t rows_, stride_, count_;
  std::vector<uint64_t> masks_;
  std::vector<double> strip_;
  decltype(Kernels::add_subsets) add_subsets_ = kernels<Kernels>().add_subsets;
};

}  // namespace

void subset_sums(const Matrix& values, std::optional<int64_t> size, const Draws& draws,
                 double* out) {
  const int width = values.columns == 1 ? 1 : 4;
  parallel_for(draws.count, Batch::size_for(values.rows, 384), [&](int64_t begin, int64_t end) {
    Batch batch(values.rows, size, draws, begin, end);
    std::vector<double> sums;
    for (int64_t first = 0; first < values.columns; first += width) {
      const int64_t columns = std::min<int64_t>(width, values.columns - first);
      batch.sum(values, first, width, sums);
      for (int64_t b = begin; b < end; ++b) {
        std::copy_n(&sums[(b - begin) * width], columns, out + b * values.columns + first);
      }
    }
  });
}

void count_extreme_subsets(const SubsetTests& tests, std::optional<int64_t> size,
                           const Draws& draws, int64_t* out) {
  const auto count_extremes = kernels<Kernels>().count_extremes;
  const Matrix& values = tests.values;
  // A large batch repays the tables that are made for every four columns.
  const int64_t rounds = divide_up(draws.count, num_threads() * Batch::size_for(values.rows, 4096));
  const int64_t grain = divide_up(draws.count + 1, std::max<int64_t>(rounds, 1) * num_threads());
  std::fill_n(out, 3 * values.columns, 0);
  std::mutex merging;
  parallel_for(draws.count, grain, [&](int64_t begin, int64_t end) {
    Batch batch(values.rows, size, draws, begin, end);
    std::vector<double> sums, squares, greatest(end - begin, -INFINITY);
    std::vector<int64_t> counts(3 * values.columns);
    for (int64_t first = 0; first < values.columns; first += 4) {
      const int64_t columns = std::min<int64_t>(4, values.columns - first);
      batch.sum(values, first, 4, sums);
      if (tests.squares) batch.sum({tests.squares, values.rows, values.columns}, first, 4, squares);
      FourColumns four{};
      for (int64_t c = 0; c < columns; ++c) {
        four.offset[c] = tests.limits(0, first + c), four.high[c] = tests.limits(1, first + c);
        four.low[c] = tests.limits(2, first + c), four.bar[c] = tests.limits(3, first + c);
      }
      count_extremes(sums.data(), tests.squares ? squares.data() : nullptr, end - begin, tests.side,
                     tests.studentizer ? &*tests.studentizer : nullptr, greatest.data(), four);
      std::copy_n(four.less, columns, &counts[first]);
      std::copy_n(four.greater, columns, &counts[values.columns + first]);
      std::copy_n(four.outdone, columns, &counts[2 * values.columns + first]);
    }
    const std::lock_guard lock(merging);
    std::transform(counts.begin(), counts.end(), out, out, std::plus{});
  });
}

}  // namespace surescore::resampling
