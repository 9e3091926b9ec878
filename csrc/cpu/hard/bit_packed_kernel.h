// Computes hard images at one bit per pixel.
#pragma once

#include "../distance/tiles.h"
#include "../task.h"
#include "bitmap.h"
#include "fixed_point_filter.h"

namespace ivts::IVTS_ISA {

template <class Real>
class BitPackedKernel {
  using PixelOp = HardPixelOp<Real>;
  using LaneWords = Vector<Bits<Real>>;
  using Words = Vector<uint32_t, kLanes<Real>>;
  static constexpr int kLaneCount = kLanes<Real>, kTileWordCount = 4;
  static constexpr int kTileHeight = kTileWordCount * kWordBits;

  // Series of a batch are alike, so after rejecting one the filter would likely reject the next.
  static constexpr int kFilterBackoffTaskCount = 7;

 public:
  __attribute__((noinline)) BitPackedKernel(const KernelParams<Real>& params,
                                            RowPartition partition)
      : params_(params),
        shares_lag_sums_(
            DiagonalLagSums<Real>::is_profitable(params, min(partition.band_height, kTileHeight))),
        task_(params, partition),
        series_(params, shares_lag_sums_ ? DiagonalLagSums<Real>::kMargin : kStripHeight),
        lag_sums_(params, shares_lag_sums_ ? kTileHeight : 0),
        skewed_words_(shares_lag_sums_ ? task_.channel_count() * kTileWordCount : 0,
                      params.column_count, 0, 2 * kWordBits) {
    for (int row = 0; row < kWordBits; ++row) row_masks_[row] = Bits<Real>(1u << row);
    if (FixedPointFilter<Real>::is_supported(params)) filter_.emplace(params);
  }

  // Computes the band of task `task_index` into one bitmap per channel. The bitmap of a cross plot
  // holds only that band.
  __attribute__((noinline)) void compute(int64_t task_index, const Bitmap* bitmaps) {
    task_.start(task_index, series_);
    bitmaps_ = bitmaps;
    if constexpr (kHasInt16Pairs) {
      if (filter_ && task_count_until_retry_-- == 0) {
        const bool is_complete = compute_with_filter();
        task_count_until_retry_ = is_complete ? 0 : kFilterBackoffTaskCount;
        if (is_complete) return;
      }
    }
    compute_in_floating_point();
    if (params_.is_cross) return;
    for (int channel = 0; channel < task_.channel_count(); ++channel) {
      for (int top = task_.band().begin; top < task_.band().end; top += kWordBits) {
        bitmaps[channel].complete_diagonal_block(top);
      }
    }
  }

 private:
  // Leaves the lower triangle of a symmetric bitmap's diagonal blocks unspecified.
  void compute_in_floating_point() {
    if (shares_lag_sums_) return compute_by_diagonals();
    series_.metric_params().dispatch_metric([&](auto metric) {
      if (params_.dimension > 1) return compute_by_columns(metric, params_.dimension);
      compute_by_columns(metric, std::integral_constant<int, 1>{});
    });
  }

  uint32_t* get_words(int channel, int row) const {
    return bitmaps_[channel].get_words(params_.is_cross ? row - task_.band().begin : row);
  }

  // Returns false, with the bitmaps incomplete, if FixedPointFilter rejects the series.
  bool compute_with_filter() {
    const Range band = task_.band();
    for (int channel = 0; channel < task_.channel_count(); ++channel) {
      if (!filter_->quantize(series_, task_.get_pixel_ops(channel))) return false;
      for (int top = band.begin; top < band.end; top += kWordBits) {
        throw_if_cancelled(params_);
        const Range rows{top, min(top + kWordBits, band.end)};
        if (!filter_->compute_words(rows, params_.is_cross ? 0 : top, get_words(channel, top))) {
          return false;
        }
      }
    }
    return true;
  }

  // Thresholds up to 32 rows into one word per lane. get_strip(r) returns the squared distances of
  // the strip that starts at row r.
  template <class GetStrip>
  IVTS_INLINE Words pack_recurrence_bits(const PixelOp pixel_op, const GetStrip get_strip,
                                         int row_count) const {
    LaneWords bits[2] = {};  // two accumulators shorten the dependency chain
#pragma GCC unroll 1
    for (int first = 0; first < kWordBits; first += kStripHeight) {
      if (first >= row_count) break;
      const auto squared_distances = get_strip(first);
      IVTS_UNROLL
      for (int r = 0; r < kStripHeight; ++r) {
        bits[r % 2] = set_bits_where(pixel_op.is_recurrent(squared_distances.rows[r]), bits[r % 2],
                                     splat<LaneWords>(row_masks_[first + r]));
      }
    }
    return __builtin_convertvector(bits[0] | bits[1], Words);
  }

  // One vector of columns stays in registers for the 32 rows of a word.
  template <class Metric, class Dimension>
  __attribute__((flatten, noinline)) void compute_by_columns(Metric metric,
                                                             Dimension dimension) const {
    const auto get_distances =
        compute_direct_distances(series_, metric, params_.norm_kind, dimension, params_.time_delay);
    const int variable_count = params_.joint_variable_count(), column_count = params_.column_count;
    const Range band = task_.band();
    const bool is_symmetric = !params_.is_cross;
    for (int channel = 0; channel < task_.channel_count(); ++channel) {
      const PixelOp* const pixel_ops = task_.get_pixel_ops(channel);
      for (int top = band.begin; top < band.end; top += kWordBits) {
        throw_if_cancelled(params_);
        uint32_t* const words = get_words(channel, top);
        for (int column = is_symmetric ? top : 0; column < column_count; column += kLaneCount) {
          const int row_count =
              (is_symmetric ? min(band.end, column + kLaneCount) : band.end) - top;
          Words joint_bits = ~Words{};
          for (int variable_index = 0; variable_index < variable_count; ++variable_index) {
            joint_bits &= pack_recurrence_bits(
                pixel_ops[variable_index], get_distances(variable_index, top, column), row_count);
          }
          store(words + column, joint_bits);
        }
      }
    }
  }

  __attribute__((flatten, noinline)) void compute_by_diagonals() const {
    const Range band = task_.band();
    for (int top = band.begin; top < band.end; top += kTileHeight) {
      throw_if_cancelled(params_);
      const Range tile{top, min(top + kTileHeight, band.end)};
      lag_sums_.for_each_diagonal_band(
          tile, params_.is_cross ? params_.length : 0, kWordBits, [&](Range rows, int left) {
            for (int variable_index = 0; variable_index < params_.joint_variable_count();
                 ++variable_index) {
              const auto squared_distances =
                  lag_sums_.compute_distances(series_, variable_index, rows, left);
              for (int channel = 0; channel < task_.channel_count(); ++channel) {
                for (int first = 0; first < rows.size(); first += kWordBits) {
                  const auto get_strip = [&](int r) { return squared_distances(first + r); };
                  const Words bits = pack_recurrence_bits(
                      task_.get_pixel_ops(channel)[variable_index], get_strip, rows.size() - first);
                  uint32_t* const destination =
                      get_skewed_words(channel, rows.begin + first - top) + left + first;
                  store(destination,
                        variable_index ? bits & load<uint32_t, kLaneCount>(destination) : bits);
                }
              }
            }
          });
      for (int channel = 0; channel < task_.channel_count(); ++channel) unskew_bits(channel, tile);
    }
  }

  // Bit r of the skewed word at column c is the pixel at column c + r.
  uint32_t* get_skewed_words(int channel, unsigned row) const {
    return skewed_words_[channel * kTileWordCount + row / kWordBits];
  }

  // Shifts bit r of each word by r columns, in log2(32) passes.
  void unskew_bits(int channel, Range tile) const {
    constexpr int kVectorWordCount = kLanes<uint32_t>;
    const int end = round_up(params_.column_count, kVectorWordCount);
    for (int shift = 1; shift < kWordBits; shift *= 2) {
      const uint32_t keep_mask = ~0u / ((1u << shift) + 1);
      for (int top = tile.begin; top < tile.end; top += kWordBits) {
        uint32_t* const source = get_skewed_words(channel, top - tile.begin);
        const bool is_last = 2 * shift == kWordBits;
        uint32_t* const destination = is_last ? get_words(channel, top) : source;
        const int first = !params_.is_cross ? top : is_last ? 0 : -kWordBits;
        for (int column = end - kVectorWordCount; column >= first; column -= kVectorWordCount) {
          store(destination + column,
                (load(source + column) & keep_mask) | (load(source + column - shift) & ~keep_mask));
        }
      }
    }
  }

  const KernelParams<Real>& params_;
  const bool shares_lag_sums_;
  ForwardTask<Real, PixelOp> task_;
  SoaSeries<Real> series_;
  DiagonalLagSums<Real> lag_sums_;
  AlignedBuffer2D<uint32_t> skewed_words_;
  std::optional<FixedPointFilter<Real>> filter_;
  int task_count_until_retry_ = 0;  // of filter_
  const Bitmap* bitmaps_ = nullptr;
  Bits<Real> row_masks_[kWordBits];  // loading a mask is faster than computing it
};

}  // namespace ivts::IVTS_ISA
