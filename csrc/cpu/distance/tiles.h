// The squared distances of one image, one strip of rows at a time.
#pragma once

#include "lag_sums.h"

namespace ivts::IVTS_ISA {

constexpr int kDiagonalBlockSize = 16;

// The region of the image to compute. Values outside it are unspecified.
enum class TileRegion { kFull, kFromDiagonalBlock, kAboveDiagonal };

// Entries from `count` on repeat the last row, so that loops over a strip need no branch.
struct RowStrip {
  int rows[kStripHeight], count;

  IVTS_INLINE RowStrip(int first, int remaining_row_count)
      : count(min(kStripHeight, remaining_row_count)) {
    for (int r = 0; r < kStripHeight; ++r) rows[r] = first + min(r, count - 1);
  }
  IVTS_INLINE int get_diagonal_block_column() const {
    return rows[0] / kDiagonalBlockSize * kDiagonalBlockSize;
  }
};

// Returns get_distances(variable_index, top, k)(r): the strip from row top + r, for the vector of
// columns from k. The strip may extend past the last row.
template <class Real, class Metric, class Dimension>
IVTS_INLINE auto compute_direct_distances(const SoaSeries<Real>& series, const Metric metric,
                                          NormKind norm_kind, const Dimension dimension,
                                          int64_t time_delay) {
  return [=, rows = series.row_view(), columns = series.column_view()](int variable_index, int top,
                                                                       int k) {
    return [=, left = rows.slice(variable_index, top),
            right = columns.slice(variable_index, k)](int first) {
      return combine_lags(norm_kind, dimension, [&](int lag) {
        const auto column_bounds = right.load_bounds(0, lag * time_delay);
        return StripVectors<Real>::create([&](int r) {
          const IntervalBounds<Real> row_bounds = left.get_bounds(0, lag * time_delay + first + r);
          return metric.compute_squared_distance(splat_bounds<Vector<Real>>(row_bounds) -
                                                 column_bounds);
        });
      });
    };
  };
}

template <class Real>
class DistanceTiles {
  using V = Vector<Real>;
  static constexpr int kLaneCount = kLanes<Real>, kMargin = DiagonalLagSums<Real>::kMargin;

 public:
  DistanceTiles(const KernelParams<Real>& params, int band_height, TileRegion region)
      : params_(params),
        lower_bandwidth_(region == TileRegion::kFull            ? params.length
                         : region == TileRegion::kAboveDiagonal ? 0
                                                                : kDiagonalBlockSize),
        shares_lag_sums_(
            !params.theiler_window &&
            DiagonalLagSums<Real>::is_profitable(params, choose_tile_height(params, band_height))),
        tile_height_(shares_lag_sums_ ? choose_tile_height(params, band_height) : kStripHeight),
        series_(params, shares_lag_sums_ ? kMargin : kStripHeight),
        lag_sums_(params, shares_lag_sums_ ? tile_height_ : 0),
        tile_(needs_tile() && !is_tile_unused() ? tile_height_ * params.joint_variable_count() : 0,
              params.column_count, 0, shares_lag_sums_ ? kMargin : 0) {}

  Real load_series(ImageIndex image) { return series_.load_series(image); }

  // Calls callback(strip, get_distances), where get_distances(variable_index)(r, k) is the vector
  // of the strip's row r from column k.
  template <class Callback>
  void for_each_strip(Range band, Callback&& callback) const {
    if (needs_tile()) return for_each_lagged_strip(band, callback);
    series_.metric_params().dispatch_metric(
        [&](auto metric) { for_each_unlagged_strip(metric, band, callback); });
  }

  // Visits the first variable's squared distances in the region, in unspecified order. Calls
  // callback(for_each_vector) for each chunk, where for_each_vector(consume) calls
  // consume(squared_distances, count). Lanes from `count` on are NaN.
  template <class Callback>
  void for_each_pair_chunk(Range band, Callback&& callback) const {
    if (is_tile_unused()) return for_each_diagonal_chunk(band, callback);
    for_each_strip(band, [&](const RowStrip& strip, auto get_distances) {
      callback([&](auto&& consume) {
        const auto squared_distances = get_distances(0);
        const int column_count = params_.column_count;
        for (int r = 0; r < strip.count; ++r) {
          int k = params_.is_cross ? 0 : strip.rows[r] + 1;
          for (; k + kLaneCount <= column_count; k += kLaneCount) {
            consume(clamp_to_zero(squared_distances(r, k)), kLaneCount);
          }
          if (k == column_count) continue;
          const auto valid_mask = make_iota<Real>() < column_count - k;
          consume(valid_mask ? clamp_to_zero(squared_distances(r, k)) : splat<V>(Real(NAN)),
                  column_count - k);
        }
      });
    });
  }
  int64_t get_max_chunk_size() const {
    return max<int64_t>(int64_t{kStripHeight} * params_.column_count, tile_height_ * kLaneCount);
  }

  // Returns the squared distances of the pairs (row + lane, column + lane).
  V compute_diagonal_distances(int row, int column) const {
    const SoaView<Real> rows = series_.row_view(), columns = series_.column_view();
    V squared_distances = splat<V>(Real(NAN));
    if (params_.is_in_theiler_window(column - row)) return squared_distances;
    series_.metric_params().dispatch_metric([&](auto metric) {
      squared_distances = combine_lags(params_.norm_kind, params_.dimension, [&](int lag) {
        const int offset = lag * params_.time_delay;
        return Strip<V, 1>{metric.compute_squared_distance(
            rows.load_bounds(0, row + offset) - columns.load_bounds(0, column + offset))};
      })[0];
    });
    return squared_distances;
  }

 private:
  bool needs_tile() const { return params_.dimension > 1 || params_.theiler_window; }
  bool is_tile_unused() const { return shares_lag_sums_ && lower_bandwidth_ == 0; }

  // A taller tile shares more lag sums, but must fit in the L2 cache.
  static int choose_tile_height(const KernelParams<Real>& params, int band_height) {
    const int64_t cached_row_count =
        (512 << 10) / sizeof(Real) / params.joint_variable_count() / params.column_count;
    return round_up(int(min<int64_t>(std::clamp<int64_t>(cached_row_count, 16, 64), band_height)),
                    16);
  }

  template <class Metric, class Callback>
  __attribute__((flatten, noinline)) void for_each_unlagged_strip(const Metric metric, Range band,
                                                                  Callback callback) const {
    const SoaView<Real> rows = series_.row_view(), columns = series_.column_view();
    for (int first = band.begin; first < band.end; first += kStripHeight) {
      throw_if_cancelled(params_);
      const RowStrip strip(first, band.end - first);
      callback(strip, [&](int variable_index) {
        IntervalBounds<V> row_bounds[kStripHeight];
        IVTS_UNROLL
        for (int r = 0; r < kStripHeight; ++r) {
          row_bounds[r] = splat_bounds<V>(rows.get_bounds(variable_index, strip.rows[r]));
        }
        return [=](int r, int k) {
          return metric.compute_squared_distance(row_bounds[r] -
                                                 columns.load_bounds(variable_index, k));
        };
      });
    }
  }

  template <class Callback>
  __attribute__((flatten, noinline)) void for_each_lagged_strip(Range band,
                                                                Callback callback) const {
    const int64_t pitch = tile_.pitch();
    for (int top = band.begin; top < band.end; top += tile_height_) {
      throw_if_cancelled(params_);
      const Range rows{top, min(top + tile_height_, band.end)};
      shares_lag_sums_ ? fill_by_diagonals(rows) : fill_directly(top);
      if (params_.theiler_window) mask_theiler_window(rows);
      for (int first = top; first < rows.end; first += kStripHeight) {
        const RowStrip strip(first, rows.end - first);
        callback(strip, [&](int variable_index) {
          const Real* const tile_row = tile_[variable_index * tile_height_ + first - top];
          return [=, last = strip.count - 1](int r, int k) {
            return load(tile_row + min(r, last) * pitch + k);
          };
        });
      }
    }
  }

  // Past the last column, the series and therefore the squared distances are NaN.
  template <class Callback>
  __attribute__((flatten, noinline)) void for_each_diagonal_chunk(Range band,
                                                                  Callback callback) const {
    for (int top = band.begin; top < band.end; top += tile_height_) {
      throw_if_cancelled(params_);
      const Range tile{top, min(top + tile_height_, band.end)};
      lag_sums_.for_each_diagonal_band(tile, -1, kStripHeight, [&](Range rows, int left) {
        const auto squared_distances = lag_sums_.compute_distances(series_, 0, rows, left);
        callback([&, valid_count = params_.column_count - left](auto&& consume) {
          for (int first = 0; first < rows.size(); first += kStripHeight) {
            const StripVectors<Real> strip = squared_distances(first);
            IVTS_UNROLL
            for (int r = 0; r < kStripHeight; ++r) {
              if (first + r < rows.size()) {
                consume(clamp_to_zero(strip.rows[r]), min(valid_count - first - r, kLaneCount));
              }
            }
          }
        });
      });
    }
  }

  __attribute__((noinline)) void fill_by_diagonals(Range tile) const {
    const int64_t diagonal_pitch = tile_.pitch() + 1;
    for (int variable_index = 0; variable_index < params_.joint_variable_count();
         ++variable_index) {
      lag_sums_.for_each_diagonal_band(
          tile, lower_bandwidth_, kStripHeight, [&](Range rows, int left) {
            const auto squared_distances =
                lag_sums_.compute_distances(series_, variable_index, rows, left);
            Real* const output =
                tile_[variable_index * tile_height_ + rows.begin - tile.begin] + left;
            for (int r = 0; r < rows.size(); r += kStripHeight) {
              store_strip(output + r * diagonal_pitch, diagonal_pitch, squared_distances(r));
            }
          });
    }
  }

  __attribute__((flatten, noinline)) void fill_directly(int top) const {
    const int first_column = lower_bandwidth_ < params_.length
                                 ? RowStrip(top, 1).get_diagonal_block_column()
                                 : 0,
              end = params_.column_count;
    const int64_t pitch = tile_.pitch();
    series_.metric_params().dispatch_metric([&](auto metric) {
      const auto get_distances = compute_direct_distances(series_, metric, params_.norm_kind,
                                                          params_.dimension, params_.time_delay);
      for (int variable_index = 0; variable_index < params_.joint_variable_count();
           ++variable_index) {
        Real* const output = tile_[variable_index * tile_height_];
        for (int k = first_column; k < end; k += kLaneCount) {
          store_strip(output + k, pitch, get_distances(variable_index, top, k)(0));
        }
      }
    });
  }

  __attribute__((noinline)) void mask_theiler_window(Range rows) const {
    for (int variable_index = 0; variable_index < params_.joint_variable_count();
         ++variable_index) {
      for (int row = rows.begin; row < rows.end; ++row) {
        const Range columns = params_.get_theiler_columns(row);
        std::fill_n(tile_[variable_index * tile_height_ + row - rows.begin] + columns.begin,
                    columns.size(), Real(NAN));
      }
    }
  }

  static IVTS_INLINE void store_strip(Real* output, int64_t pitch,
                                      const StripVectors<Real>& squared_distances) {
    IVTS_UNROLL
    for (int r = 0; r < kStripHeight; ++r) store(output + r * pitch, squared_distances.rows[r]);
  }

  const KernelParams<Real>& params_;
  int lower_bandwidth_;  // columns left of the main diagonal
  bool shares_lag_sums_;
  int tile_height_;
  SoaSeries<Real> series_;
  DiagonalLagSums<Real> lag_sums_;
  AlignedBuffer2D<Real> tile_;  // if needs_tile(), the squared distances of each variable
};

}  // namespace ivts::IVTS_ISA
