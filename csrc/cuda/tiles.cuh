// The 8×8 tiles of the hard, quantile and line kernels. One thread computes one tile, and a series
// against itself computes only the tiles on and above the diagonal.
//
// Tiles yield keys: the bits of the squared distances, which sort like them. NaN sorts last.
#pragma once

#include <limits>

#include "staging.cuh"

namespace ivts::cuda {

constexpr int kTileSide = kStripSize, kTileThreads = 128;

struct Tile {
  int image, top, left;  // relative to the region
};

struct TileGrid {
  FastDivisor column_count, tile_count, upper_tile_count;

  explicit TileGrid(Extent region)
      : column_count(ceil_div(region.column_count, kTileSide)),
        tile_count(ceil_div(region.row_count, kTileSide) * column_count),
        upper_tile_count(max(column_count * (column_count - 1) / 2, 1)) {}
};

// Square regions for a series against itself, so that each off-diagonal region has a mirror image.
template <class Real>
Partition partition_into_tiles(const KernelParams<Real>& params, int side) {
  const auto get_length = [&](int length) {
    return compute_balanced_length(length, length > side ? min(side, 256) : side, 32);
  };
  return {params.image_count(),
          {params.row_count, params.column_count},
          {get_length(params.row_count), get_length(params.column_count)},
          !params.is_cross};
}

// The tiles of a full region, or of one image if the regions hold whole images.
inline int count_tiles(const Partition& partition) {
  const int row_count = ceil_div(partition.region.row_count, kTileSide);
  const bool is_triangle = partition.is_triangular && partition.region_count == 1;
  return is_triangle ? row_count * (row_count + 1) / 2
                     : row_count * ceil_div(partition.region.column_count, kTileSide);
}

// Calls visit(tile, is_diagonal) on this thread's tiles. With kSpecializesDiagonal, is_diagonal is
// a compile-time constant, and diagonal tiles start at a warp boundary to avoid divergence.
template <bool kSpecializesDiagonal, class Visit>
__device__ __forceinline__ void visit_tiles(const TileGrid& grid, const Region& region,
                                            bool is_diagonal_region, Visit&& visit) {
  const int side = grid.column_count;
  const FastDivisor per_image = is_diagonal_region ? grid.upper_tile_count : grid.tile_count;
  const int full_count = is_diagonal_region && side == 1 ? 0 : region.image_count * per_image;
  const int first_diagonal =
      kSpecializesDiagonal ? (full_count + kWarpSize - 1) & -kWarpSize : full_count;
  const int end = is_diagonal_region ? first_diagonal + region.image_count * side : full_count;
  IVTS_ROLLED
  for (int index = threadIdx.x; index < end; index += blockDim.x) {
    const bool is_diagonal = index >= first_diagonal;
    Tile tile;
    if (is_diagonal) {
      const auto [image, row] = unravel_index(index - first_diagonal, grid.column_count);
      tile = {image, row * kTileSide, row * kTileSide};
    } else {
      if (index >= full_count) continue;
      const auto [image, tile_index] = unravel_index(index, per_image);
      const auto [row, column] = is_diagonal_region
                                     ? unravel_upper_index(tile_index, grid.column_count)
                                     : unravel_index(tile_index, grid.column_count);
      tile = {image, row * kTileSide, column * kTileSide};
    }
    if (tile.top >= region.row_count || tile.left >= region.column_count) continue;
    if constexpr (!kSpecializesDiagonal) {
      visit(tile, is_diagonal);
    } else if (is_diagonal) {
      visit(tile, std::true_type{});
    } else {
      visit(tile, std::false_type{});
    }
  }
}

// CompletedSquare for K4 and K5, in one operation fewer. Their `residual` is a power of 4, so
// staging multiplies q by its root exactly, and the result has the same bits.
struct UnitSquare {
  float shift;

  IVTS_INLINE float compute_squared_distance(IntervalBounds<float> difference) const {
    const float t = fma(shift, difference.q, difference.p);
    return fma(t, t, difference.q * difference.q);
  }
};

// Calls `callback` with the metric of an image that has_register_tiles.
template <class Callback>
__device__ __forceinline__ void dispatch_tile_metric(const ImageParams<float>& image,
                                                     Callback&& callback) {
  const float shift = image.metric.coefficients[0], residual = image.metric.coefficients[1];
  if (residual == image.q_scale * image.q_scale) {
    callback(UnitSquare{image.q_scale < 1 ? 2 * shift : shift});
  } else {
    callback(CompletedSquare<float>{shift, residual});
  }
}

using TileSquares = float[kTileSide][kTileSide];  // [column][row]
using IntervalPair = Pack<IntervalBounds<float>, 2>;

// Adds kLagCount lags from first_lag, a multiple of kLagGroupSize, in the order of sum_lags. Pixels
// on one diagonal share terms and groups: 4 lags take 109 terms instead of 256.
template <int kLagCount, class Metric>
__device__ __forceinline__ void add_lags(const Metric metric, const IntervalBounds<float>* rows,
                                         const IntervalBounds<float>* columns, int first_lag,
                                         TileSquares& squares) {
  constexpr int kTermCount = kTileSide + kLagCount - 1;
  IntervalPair row_pairs[(kTermCount + 1) / 2], column_pairs[(kTermCount + 1) / 2];
  IVTS_UNROLL
  for (int i = 0; i < kTermCount; i += 2) {
    const int offset = pad_index<true>(first_lag + (i & 4)) + pad_index<true>(i & ~4);
    row_pairs[i / 2] = *reinterpret_cast<const IntervalPair*>(rows + offset);
    column_pairs[i / 2] = *reinterpret_cast<const IntervalPair*>(columns + offset);
  }
  IVTS_UNROLL
  for (int diagonal = 1 - kTileSide; diagonal < kTileSide; ++diagonal) {
    const int top = max(-diagonal, 0), left = max(diagonal, 0);
    const int pixel_count = kTileSide - top - left;
    float terms[kTermCount];
    IVTS_UNROLL
    for (int i = 0; i < kTermCount; ++i) {
      if (i >= pixel_count + kLagCount - 1) continue;
      const int row = top + i, column = left + i;
      terms[i] = metric.compute_squared_distance(row_pairs[row / 2].items[row % 2] -
                                                 column_pairs[column / 2].items[column % 2]);
    }
    IVTS_UNROLL
    for (int i = 0; i < kTileSide; ++i) {
      if (i >= pixel_count) continue;
      float& total = squares[left + i][top + i];
      IVTS_UNROLL
      for (int first = 0; first < kLagCount; first += kLagGroupSize) {
        float group = terms[i + first];
        IVTS_UNROLL
        for (int lag = 1; lag < min(kLagCount, kLagGroupSize); ++lag)
          group += terms[i + first + lag];
        total += group;
      }
    }
  }
}

// visit_tile_columns for an image that has_register_tiles.
template <class Metric, class Series, class Visit>
__device__ __forceinline__ void visit_register_tile(const Metric metric, const Series& series,
                                                    Tile tile, int variable_index, Visit&& visit) {
  const auto* rows =
      series.get_window(kRows, tile.image, variable_index) + pad_index<true>(tile.top);
  const auto* columns =
      series.get_window(kColumns, tile.image, variable_index) + pad_index<true>(tile.left);
  const auto visit_columns = [&](auto&& get_square) {
    IVTS_UNROLL
    for (int column = kTileSide - 1; column >= 0; --column) {
      Strip<int> keys;
      IVTS_UNROLL
      for (int row = 0; row < kTileSide; ++row) {
        keys.values[row] = get_unsigned_bits(get_square(row, column));
      }
      visit(column, keys);
    }
  };

  if constexpr (Series::kHasLags) {
    TileSquares squares = {};
    const int dimension = series.params.dimension;
    IVTS_ROLLED
    for (int lag = 0; lag + 8 <= dimension; lag += 8)
      add_lags<8>(metric, rows, columns, lag, squares);
    if (dimension & 4) add_lags<4>(metric, rows, columns, dimension & ~7, squares);
    if (dimension % 4 == 1) add_lags<1>(metric, rows, columns, dimension & ~3, squares);
    if (dimension % 4 == 2) add_lags<2>(metric, rows, columns, dimension & ~3, squares);
    if (dimension % 4 == 3) add_lags<3>(metric, rows, columns, dimension & ~3, squares);
    if (series.params.theiler_window) {
      IVTS_UNROLL
      for (int column = 0; column < kTileSide; ++column) {
        series.mask_theiler_window(tile.top, tile.left + column, squares[column]);
      }
    }
    visit_columns([&](int row, int column) { return squares[column][row]; });
  } else {
    using Intervals = Pack<IntervalBounds<float>, kTileSide>;
    const Intervals row_intervals = *reinterpret_cast<const Intervals*>(rows);
    visit_columns([&](int row, int column) {
      const IntervalPair pair = reinterpret_cast<const IntervalPair*>(columns)[column / 2];
      return metric.compute_squared_distance(row_intervals.items[row] - pair.items[column % 2]);
    });
  }
}

// Calls visit(column, keys) on each column of one variable's tile, from the last to the first. The
// compiler drops the work for keys that `visit` does not read.
template <class Series, class Visit>
__device__ __forceinline__ void visit_tile_columns(const Series& series, Tile tile,
                                                   int variable_index, Visit&& visit) {
  using Real = typename Series::Real;
  const ImageParams<Real>& image = series.get_image(tile.image);
  if constexpr (sizeof(Real) == 4) {
    if (image.has_register_tiles) {
      return dispatch_tile_metric(image, [&](auto metric) {
        visit_register_tile(metric, series, tile, variable_index, visit);
      });
    }
  }

  IVTS_ROLLED
  for (int column = kTileSide - 1; column >= 0; --column) {
    Strip<Real> squares;
    image.metric.dispatch_metric([&](auto metric) {
      squares = series.compute_column_strip(metric, tile.image, variable_index, tile.top,
                                            tile.left + column);
    });
    Strip<Bits<Real>> keys;
    IVTS_UNROLL
    for (int row = 0; row < kTileSide; ++row) {
      // The mask clears the sign of a NaN, which abs.f64 would preserve.
      keys.values[row] = bit_cast<Bits<Real>>(clamp_to_zero(squares[row])) &
                         std::numeric_limits<Bits<Real>>::max();
    }
    visit(column, keys);
  }
}

// Bit 8 · column + row is set where every joint variable recurs. kIsUpper leaves out row > column.
template <bool kIsUpper, class Series>
__device__ __forceinline__ uint64_t compute_tile_bits(const Series& series, Tile tile) {
  using Real = typename Series::Real;
  uint64_t joint_bits = ~uint64_t{0};
  int variable_index = 0;
  IVTS_ROLLED
  do {
    const Real threshold = series.get_op(tile.image, variable_index).squared_threshold;
    const Bits<Real> limit = threshold >= 0 ? bit_cast<Bits<Real>>(threshold) + 1 : 0;
    uint32_t low = 0, high = 0;
    visit_tile_columns(series, tile, variable_index, [&](int column, const auto& keys) {
      // Shifts in the sign of key − limit, which takes two instructions for each pixel.
      if (kIsUpper) low <<= kTileSide - 1 - column;
      IVTS_UNROLL
      for (int row = kTileSide - 1; row >= 0; --row) {
        if (kIsUpper && row > column) continue;
        low = __funnelshift_l(uint32_t((keys[row] - limit) >> (8 * sizeof(Real) - 32)), low, 1);
      }
      if (column == kTileSide / 2) high = low;
    });
    joint_bits &= uint64_t{high} << 32 | low;
  } while (++variable_index < series.plan.variable_count);
  return joint_bits;
}

}  // namespace ivts::cuda
