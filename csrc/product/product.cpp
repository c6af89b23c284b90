#include "product/product.h"

#include <algorithm>
#include <memory>

#include "runtime/dispatch.h"
#include "runtime/memory.h"
#include "runtime/threads.h"

namespace surescore::product {
namespace {

// Aligned to a huge page, in which a packed slice spreads evenly over the sets of L2.
struct alignas(2 << 20) Workspace {
  Workspace() { prefer_huge_pages(bytes, sizeof bytes); }
  char bytes[kWorkspaceBytes];
};

// Taken while in use, since a signal handler may start another product on this thread.
thread_local std::unique_ptr<Workspace> spare;

int64_t pieces_of(int64_t total, int64_t size) { return (total + size - 1) / size; }

// The multiple of `step` that cuts `total` most evenly into at most that many pieces.
int64_t even_size(int64_t total, int64_t pieces, int64_t step) {
  return pieces_of(pieces_of(total, pieces), step) * step;
}

struct TileShape {
  int64_t x, w;
};

// Large tiles pack and read each number the fewest times, and small ones keep more threads busy.
// No value depends on the choice.
TileShape choose_shape(const Matrix& x, const Matrix& w, int64_t fixed_w = 0) {
  constexpr double kPackingCost = 16, kReadingCost = 4;  // In multiply-adds.
  const TileKernels& kernel = kernels_of(x.dtype, w.dtype);
  TileShape best{};
  double least = 0;
  for (int64_t most_x = kTileX; most_x > 0; most_x -= kStepX) {
    for (int64_t most_w = kTileW; most_w > 0; most_w -= kStepW) {
      const TileShape shape{
          even_size(x.rows, pieces_of(x.rows, most_x), kernel.step_x),
          fixed_w ? fixed_w : even_size(w.rows, pieces_of(w.rows, most_w), kernel.step_w)};
      const int64_t tiles = pieces_of(x.rows, shape.x) * pieces_of(w.rows, shape.w);
      const double cost = pieces_of(tiles, num_threads()) *
                          (std::min(shape.x, x.rows) + kReadingCost) *
                          (std::min(shape.w, w.rows) + kPackingCost);
      if (!least || cost < least) best = shape, least = cost;
    }
  }
  return best;
}

void run_tiles(const Matrix& x, const Matrix& w, TileShape shape, const Take& take) {
  const TileKernels& kernel = kernels_of(x.dtype, w.dtype);
  const int64_t across_x = pieces_of(x.rows, shape.x), across_w = pieces_of(w.rows, shape.w);
  const int64_t tiles = across_x * across_w;
  const int64_t cost = std::min(shape.x, x.rows + 16) * std::min(shape.w, w.rows) * x.depth / 16;
  parallel_for(tiles, grain_for(tiles, cost), [&](int64_t tile, int64_t end) {
    auto workspace = spare ? std::move(spare) : std::make_unique<Workspace>();
    for (; tile < end; ++tile) {
      // The larger matrix is walked once, and the smaller one stays in the shared cache.
      const bool x_first = x.rows <= w.rows;
      const int64_t first_x = (x_first ? tile % across_x : tile / across_w) * shape.x;
      const int64_t first_w = (x_first ? tile / across_x : tile % across_w) * shape.w;
      const Matrix part = rows_of(w, first_w, shape.w);
      const auto consume = [&](int64_t row, const void* values) {
        take(first_x + row, first_w, part.rows, values);
      };
      const auto call = [](const void* context, int64_t row, const void* values) {
        (*static_cast<decltype(&consume)>(context))(row, values);
      };
      kernel.tile(rows_of(x, first_x, shape.x), part, workspace->bytes, {call, &consume});
    }
    spare = std::move(workspace);
  });
}

}  // namespace

const TileKernels& kernels_of(Dtype x, Dtype w) {
  const Kernels& table = kernels<Kernels>();
  if (x == Dtype::kBfloat16 && w == Dtype::kBfloat16) return table.bfloat16;
  return x == Dtype::kFloat64 ? table.dual : table.single;
}

Matrix rows_of(const Matrix& matrix, int64_t first, int64_t count) {
  Matrix part = matrix;
  part.data += first * matrix.row_stride;
  part.rows = std::min(count, matrix.rows - first);
  return part;
}

void for_each_piece(const Matrix& x, const Matrix& w, int64_t piece, const Take& take) {
  if (x.rows && w.rows) run_tiles(x, w, choose_shape(x, w, piece), take);
}

void multiply(const Matrix& x, const Matrix& w, const void* bias, const Output& out,
              bool accumulate) {
  if (!x.rows || !w.rows) return;
  const auto write = kernels_of(x.dtype, w.dtype).write;
  const int64_t item = bytes_of(out.dtype), bias_item = std::max<int64_t>(item, sizeof(float));
  run_tiles(x, w, choose_shape(x, w), [&](int64_t row, int64_t first, int64_t count, auto values) {
    const char* const added = bias ? static_cast<const char*>(bias) + first * bias_item : nullptr;
    write(values, added, count, out.data + row * out.stride + first * item, out.dtype, accumulate);
  });
}

}  // namespace surescore::product
