// A tile goes through the depth in slices. The slice of x is packed, and stays in L2. A few rows of
// w at a time stay in L1 while they meet all of it.
#include "product/kernels.h"

#include "product/units.h"
#include "runtime/threads.h"

namespace surescore::product {
namespace {

constexpr int kSliceBytes = 1024;  // Of each row's words.

// Reads a matrix stored as S in a unit's words. Whatever lies outside the matrix reads as 0.
template <class Unit, class S>
struct Reader {
  using T = typename Unit::Word;
  static constexpr int kCount = kLanes<T>, kPerWord = Unit::kPerWord;

  const Matrix matrix;

  const char* at(int64_t row, int64_t k) const {
    return matrix.data + row * matrix.row_stride + k * matrix.depth_stride;
  }

  // The words of one row, from depth k on.
  Vec<T> along(int64_t row, int64_t k) const {
    if (row >= matrix.rows || k >= matrix.depth) return Vec<T>{};
    return gather<kPerWord>(at(row, k), matrix.depth_stride, matrix.depth - k);
  }

  // The word at depth k of each row, from `row` on.
  Vec<T> across(int64_t row, int64_t k) const {
    const auto numbers = [&](int64_t depth) {
      if (depth >= matrix.depth) return Vec<T>{};
      return gather<1>(at(row, depth), matrix.row_stride, matrix.rows - row);
    };
    if constexpr (kPerWord == 1) {
      return numbers(k);
    } else {
      using Bits = Vec<uint32_t>;
      return bit_cast<F32>(bit_cast<Bits>(numbers(k)) >> 16 | bit_cast<Bits>(numbers(k + 1)));
    }
  }

  // Stores the square of words from that row and depth on, with a line for each word.
  void transpose_into(T* out, int64_t pitch, int64_t row, int64_t k) const {
    const int64_t stride = matrix.row_stride;
    const char* const corner = at(row, k);
    for (int i = 0; i < kCount; ++i) __builtin_prefetch(corner + (kCount + i) * stride, 0, 2);
    if (matrix.depth_stride == sizeof(S) && row + kCount <= matrix.rows &&
        k + kCount * kPerWord <= matrix.depth) [[likely]] {
      store_transposed<T>(out, pitch, [=](int i) {
        return gather<kPerWord>(corner + i * stride, sizeof(S), kCount * kPerWord);
      });
    } else {
      store_transposed<T>(out, pitch, [&](int i) { return along(row + i, k); });
    }
  }

 private:
  template <int per_lane>
  static Vec<T> gather(const char* source, int64_t stride, int64_t available) {
    const auto read = [](const void* numbers) {
      return per_lane == 1 ? widen(static_cast<const S*>(numbers)) : load<Vec<T>>(numbers);
    };
    constexpr int kWanted = per_lane * kCount;
    if (stride == sizeof(S) && available >= kWanted) [[likely]] {
      return read(source);
    }
    S copy[kWanted] = {};
    for (int i = 0; i < lesser<int64_t>(available, kWanted); ++i) {
      copy[i] = load<S>(source + i * stride);
    }
    return read(copy);
  }
};

template <class Unit>
class Tile {
 public:
  static void run(const Matrix& x, const Matrix& w, char* workspace, Consumer consumer) {
    Tile tile(x, w, workspace);
    for (int64_t k = 0; k < x.depth; k += kSlice * Unit::kPerWord) {
      check_interrupt();
      tile.add_slice(k);
    }
    tile.hand_over(consumer);
  }

 private:
  using T = typename Unit::Word;
  static constexpr int kCount = kLanes<T>, kRows = Unit::kRows, kWidth = Unit::kWidth;
  static constexpr int kSlice = kSliceBytes / sizeof(T);
  static constexpr int kStagePitch = kSlice + kLineWords<T>;  // Rows fall in different cache sets.
  static_assert(kStepX % kWidth == 0 && kStepW % kRows == 0 && kStepW % kCount == 0);

  struct Workspace {
    T staged[kStepW * kStagePitch];
    T finished[kCount * kTileW];
    T panels[kTileX * kSlice];  // [panel, word, kWidth]
    T sums[kTileX * kTileW];    // [panel, row of w, kWidth]
  };
  static_assert(sizeof(Workspace) <= kWorkspaceBytes);

  Tile(const Matrix& x, const Matrix& w, char* workspace)
      : x_(x),
        w_(w),
        space_(*reinterpret_cast<Workspace*>(workspace)),
        height_((w.rows + kStepW - 1) / kStepW * kStepW) {}

  template <class Visit>
  static void with_reader(const Matrix& matrix, Visit visit) {
    if constexpr (Unit::kPerWord == 2) {
      visit(Reader<Unit, Bfloat16>{matrix});
    } else {
      with_storage<T>(matrix.dtype, [&]<class S>(S) { visit(Reader<Unit, S>{matrix}); });
    }
  }

  // Where lane j of the first line lies, in panels of `lines` lines.
  static int64_t lane_offset(int64_t j, int64_t lines) {
    return j / kWidth * lines * kWidth + j % kWidth;
  }

  void add_slice(int64_t k) {
    constexpr int kStep = kLineWords<T> * Unit::kPerWord;
    const int depth = static_cast<int>(lesser<int64_t>(x_.depth - k, kSlice * Unit::kPerWord));
    const int words = (depth + kStep - 1) / kStep * kLineWords<T>;
    const int64_t item = bytes_of(w_.dtype);
    const bool is_words = item * Unit::kPerWord == sizeof(T) && w_.depth_stride == item;
    const bool is_transposed = w_.row_stride == item && w_.depth_stride != item;
    // Rows that lie this far apart share their cache sets, and L1 has as few as 8 ways.
    const bool crowds_l1 = kRows > 8 && w_.row_stride % 2048 == 0;
    const int panels = static_cast<int>((x_.rows + kWidth - 1) / kWidth);
    // The most that a row can span. A unit fetches one line a step, so it may stop short of this.
    const int lines = is_transposed ? 0 : static_cast<int>(depth * item + 63) / 64 + 1;
    const int ahead_rows = kRows / panels, ahead_rest = kRows % panels;
    pack(k, words);
    [[maybe_unused]] const Unit unit;
    for (int64_t i = 0; i < w_.rows; i += kRows) {
      const char* rows = w_.data + i * w_.row_stride + k * w_.depth_stride;
      const char* const next = rows + kRows * w_.row_stride;
      int64_t stride = w_.row_stride;
      if (is_transposed) {
        if (i % kStepW == 0) stage_transposed(i, k, words);
        rows = reinterpret_cast<const char*>(space_.staged + i % kStepW * kStagePitch);
        stride = kStagePitch * sizeof(T);
      } else if (!is_words || crowds_l1 || depth % kStep || i + kRows > w_.rows) {
        stage(i, k, words);
        rows = reinterpret_cast<const char*>(space_.staged), stride = kStagePitch * sizeof(T);
      }
      for (int panel = 0; panel < panels; ++panel) {
        const Lookahead share{next + panel * w_.row_stride, panels * w_.row_stride,
                              ahead_rows + (panel < ahead_rest), lines};
        multiply(x_.rows - panel * kWidth, rows, stride, space_.panels + panel * kSlice * kWidth,
                 words, space_.sums + (panel * height_ + i) * kWidth, k == 0, share);
      }
    }
  }

  template <int vectors = Unit::kVectors>
  [[gnu::always_inline]] static void multiply(int64_t lanes, const auto&... arguments) {
    if constexpr (vectors > 1) {
      if (lanes <= (vectors - 1) * kCount) return multiply<vectors - 1>(lanes, arguments...);
    }
    Unit::template multiply<vectors>(arguments...);
  }

  void pack(int64_t k, int words) {
    T* const panels = space_.panels;
    with_reader(x_, [=](const auto x) {
      const int64_t rows = x.matrix.rows, item = bytes_of(x.matrix.dtype);
      if (x.matrix.row_stride == item) {
        for (int word = 0; word < words; ++word) {
          const int64_t depth = k + word * Unit::kPerWord;
          for (int ahead = 8; ahead < 8 + Unit::kPerWord; ++ahead) {
            for (int64_t j = 0; j < rows; j += 64 / item)
              __builtin_prefetch(x.at(j, depth + ahead));
          }
          for (int64_t j = 0; j < rows; j += kCount) {
            store(panels + lane_offset(j, kSlice) + word * kWidth, x.across(j, depth));
          }
        }
        return;
      }
      for (int64_t j = 0; j < rows; j += kCount) {
        for (int word = 0; word < words; word += kCount) {
          T* const square = panels + lane_offset(j, kSlice) + word * kWidth;
          x.transpose_into(square, kWidth, j, k + word * Unit::kPerWord);
        }
      }
    });
  }

  // For rows of w that the unit cannot read as they are: narrow, strided, or at an edge.
  void stage(int64_t first, int64_t k, int words) {
    T* const staged = space_.staged;
    with_reader(w_, [=](const auto w) {
      for (int i = 0; i < kRows; ++i) {
        for (int word = 0; word < words; word += kCount) {
          store(staged + i * kStagePitch + word, w.along(first + i, k + word * Unit::kPerWord));
        }
      }
    });
  }

  // For a w that is stored by depth. Many rows are taken at once, to use all of each cache line.
  void stage_transposed(int64_t first, int64_t k, int words) {
    T* const staged = space_.staged;
    with_reader(w_, [=](const auto w) {
      for (int word = 0; word < words; word += kCount) {
        for (int i = 0; i < kStepW; i += kCount) {
          store_transposed<T>(staged + i * kStagePitch + word, kStagePitch, [&](int j) {
            const int64_t depth = k + (word + j) * Unit::kPerWord;
            for (int part = 0; part < Unit::kPerWord; ++part) {
              __builtin_prefetch(w.at(first + i, depth + 16 * Unit::kPerWord + part), 0, 2);
            }
            return w.across(first + i, depth);
          });
        }
      }
    });
  }

  void hand_over(Consumer consumer) {
    for (int64_t j = 0; j < x_.rows; j += kCount) {
      const T* const sums = space_.sums + lane_offset(j, height_);
      for (int64_t i = 0; i < w_.rows; i += kCount) {
        store_transposed<T>(space_.finished + i, kTileW,
                            [=](int row) { return load<Vec<T>>(sums + (i + row) * kWidth); });
      }
      for (int lane = 0; lane < lesser<int64_t>(kCount, x_.rows - j); ++lane) {
        consumer.take(consumer.context, j + lane, space_.finished + lane * kTileW);
      }
    }
  }

  const Matrix x_, w_;
  Workspace& space_;
  const int64_t height_;
};

template <class T>
void write(const void* values, const void* bias, int64_t count, char* out, Dtype dtype,
           bool accumulate) {
  with_storage<T>(dtype, [=]<class S>(S) {
    S* const row = reinterpret_cast<S*>(out);
    for (int64_t i = 0; i < count; i += kLanes<T>) {
      Vec<T> sum = load<Vec<T>>(static_cast<const T*>(values) + i);
      if (bias) sum += widen_first(static_cast<const T*>(bias) + i, count - i);
      if (accumulate) sum += widen_first(row + i, count - i);
      narrow_first(row + i, sum, count - i);
    }
  });
}

template <class Unit>
constexpr TileKernels kTileKernels{Tile<Unit>::run, write<typename Unit::Word>, Unit::kWidth,
                                   Unit::kRows, Unit::kInstruction};

}  // namespace
}  // namespace surescore::product

template <>
const surescore::product::Kernels&
surescore::kernels_for<surescore::product::Kernels, surescore::simd::kIsa>() {
  using namespace product;
  static constexpr Kernels table{kTileKernels<RegisterUnit<float, MultiplyAdd<float>>>,
                                 kTileKernels<RegisterUnit<double, MultiplyAdd<double>>>,
                                 kTileKernels<Bfloat16Unit>};
  return table;
}
