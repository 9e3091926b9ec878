// The inner loops of the dense forward pass.
#pragma once

#include "../distance/tiles.h"

namespace ivts::IVTS_ISA {

// Computes a strip from `first_column`. The last vector overlaps the previous one, so that it ends
// at `column_count`.
template <class Real, class PixelOp, class GetDistances>
IVTS_INLINE void compute_strip_pixels(const PixelOp* pixel_ops, int variable_count,
                                      int first_column, int column_count,
                                      const GetDistances get_distances,
                                      Real* const (&rows)[kStripHeight]) {
  using V = Vector<Real>;
  const V one = splat<V>(Real(1));
  const PixelOp first_pixel_op = pixel_ops[0];
  const auto first_distances = get_distances(0);

  const auto compute_vector = [&](int k, auto is_joint,
                                  auto&& store_vector) __attribute__((always_inline)) {
    V values[kStripHeight];
    IVTS_UNROLL
    for (int r = 0; r < kStripHeight; ++r) {
      values[r] = first_pixel_op.accumulate(one, first_distances(r, k));
    }
    for (int variable_index = 1; is_joint && variable_index < variable_count; ++variable_index) {
      const auto squared_distances = get_distances(variable_index);
      IVTS_UNROLL
      for (int r = 0; r < kStripHeight; ++r) {
        values[r] = pixel_ops[variable_index].accumulate(values[r], squared_distances(r, k));
      }
    }
    IVTS_UNROLL
    for (int r = 0; r < kStripHeight; ++r) store_vector(rows[r] + k, values[r]);
  };
  const auto store_full = [](Real* destination, auto vector) { store(destination, vector); };
  const int last_column = column_count - kLanes<Real>;
  if (last_column < 0) {
    compute_vector(0, true, [&](Real* destination, auto vector) {
      store_masked(destination, vector, column_count);
    });
  } else if (variable_count == 1) {
    for (int k = first_column; k < column_count; k += kLanes<Real>) {
      compute_vector(min(k, last_column), false, store_full);
    }
  } else {
    for (int k = first_column; k < column_count; k += kLanes<Real>) {
      compute_vector(min(k, last_column), true, store_full);
    }
  }
}

// The hardware prefetcher does not track stores to kStripHeight rows at once.
template <class Real>
IVTS_INLINE void prefetch_next_strip(Real* const (&rows)[kStripHeight], int64_t column_count) {
  const int64_t prefetch_distance_bytes =
      max<int64_t>(4096, kStripHeight * column_count * sizeof(Real));
  for (int64_t byte = 0; byte < column_count * int64_t{sizeof(Real)}; byte += 64) {
    IVTS_UNROLL
    for (const Real* row : rows) {
      __builtin_prefetch(
          reinterpret_cast<const void*>(uintptr_t(row) + prefetch_distance_bytes + byte), 1);
    }
  }
}

// Copies the upper triangle of a symmetric image to the pixels below its diagonal blocks.
template <class Real>
__attribute__((noinline)) void mirror_upper_triangle(Real* image, int64_t size) {
  constexpr int kBlockSize = kLanes<Real>;
  constexpr int kPanelHeight = 64 / sizeof(Real);  // rows whose source is one cache line wide
  for (int64_t panel = 0; panel < size; panel += kPanelHeight) {
    const int64_t end = min(panel + kPanelHeight, size);
    for (int64_t left = 0; left < end; left += kBlockSize) {
      const int64_t first_lower_row = (left / kDiagonalBlockSize + 1) * kDiagonalBlockSize;
      for (int64_t row = max(panel, first_lower_row); row < end; row += kBlockSize) {
        const int64_t top = min(row, size - kBlockSize);
        Vector<Real> block[kBlockSize];
        IVTS_UNROLL
        for (int i = 0; i < kBlockSize; ++i) block[i] = load(image + (left + i) * size + top);
        transpose(block);
        IVTS_UNROLL
        for (int i = 0; i < kBlockSize; ++i) store(image + (top + i) * size + left, block[i]);
      }
    }
  }
}

}  // namespace ivts::IVTS_ISA
