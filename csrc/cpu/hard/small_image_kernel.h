// Computes small hard images as bits, with one image per vector lane.
//
// Vectorizing along a short series would leave most lanes idle, and the setup would dominate.
#pragma once

#include "../distance/lag_sums.h"
#include "../task.h"
#include "bitmap.h"

namespace ivts::IVTS_ISA {

template <class Real>
class SmallImageKernel {
  using V = Vector<Real>;
  using LaneWords = Vector<Unsigned<sizeof(Real)>>;
  static constexpr int kLaneCount = kLanes<Real>, kMaxLength = 2 * kWordBits;
  static constexpr int kMaxDimension = 8;  // above this, DiagonalLagSums is faster

  // Above 20, FixedPointFilter is faster for float64.
  static constexpr int kMaxSide = sizeof(Real) == 8 && kHasInt16Pairs ? 20 : kWordBits;

 public:
  // A row must fit in a word, and all images must have the same kernel matrix.
  static bool is_supported(const KernelParams<Real>& params) {
    return max(params.row_count, params.column_count) <= kMaxSide &&
           max(params.length, params.other_length) <= kMaxLength &&
           params.image_count() >= kLaneCount && params.dimension <= kMaxDimension &&
           params.channel_count == 1 && params.kernel.sample_stride == 0 &&
           params.norm_kind == NormKind::kEuclidean;
  }

  __attribute__((noinline)) explicit SmallImageKernel(const KernelParams<Real>& params)
      : params_(params),
        metric_params_(MetricParams<Real>::create(params, 0, 0)),
        task_(params, RowPartition(params.row_count, params.row_count)),
        squared_thresholds_(params.joint_variable_count(), kLaneCount) {}

  // Writes all pixels of image first_image_index + i to row i of `row_block`.
  __attribute__((noinline)) void compute(int64_t first_image_index, int image_count,
                                         BitRowBlock& row_block) {
    for (int first_lane = 0; first_lane < image_count; first_lane += kLaneCount) {
      for (lane_ = 0; lane_ < kLaneCount; ++lane_) {
        task_.start(first_image_index + min(first_lane + lane_, image_count - 1), *this);
        for (int variable_index = 0; variable_index < params_.joint_variable_count();
             ++variable_index) {
          squared_thresholds_[variable_index][lane_] =
              task_.get_pixel_ops(0)[variable_index].squared_threshold;
        }
      }
      std::fill_n(words_, params_.row_count,
                  splat<LaneWords>(~0u >> (kWordBits - params_.column_count)));
      for (int variable_index = 0; variable_index < params_.joint_variable_count();
           ++variable_index) {
        accumulate_variable(variable_index);
      }
      if (!params_.is_cross) {
        params_.row_count <= 8    ? mirror_upper_triangle<8>()
        : params_.row_count <= 16 ? mirror_upper_triangle<16>()
                                  : mirror_upper_triangle<32>();
      }
      concatenate_rows(row_block, first_lane);
    }
  }

  // Called by ForwardTask::start: assigns `image` to the current lane.
  Real load_series(ImageIndex image) {
    series_indices_[lane_] = image.sample * params_.variable_count + image.variable;
    return metric_params_.scale;
  }

 private:
  void accumulate_variable(int variable_index) {
    gather_series(params_.x, params_.length, variable_index, row_bounds_);
    if (params_.is_cross) {
      gather_series(params_.other, params_.other_length, variable_index, column_bounds_);
    }
    const HardPixelOp<V> pixel_op{load(squared_thresholds_[variable_index])};
    metric_params_.dispatch_metric([&](auto metric) {
      if (params_.dimension > 1) {
        return clear_nonrecurrent_bits(metric, params_.dimension, pixel_op);
      }
      clear_nonrecurrent_bits(metric, std::integral_constant<int, 1>{}, pixel_op);
    });
  }

  __attribute__((noinline)) void gather_series(const Real* batch, int length, int variable_index,
                                               IntervalBounds<V>* destination) const {
    // The hardware prefetcher cannot track kLaneCount short streams.
    const int64_t prefetch_distance_bytes =
        int64_t{kLaneCount} * params_.joint_variable_count() * length * 2 * sizeof(Real);
    for (int time = 0; time < length; time += kLaneCount / 2) {
      V bounds[kLaneCount];
      IVTS_UNROLL
      for (int lane = 0; lane < kLaneCount; ++lane) {
        const Real* const source =
            batch + 2 * ((series_indices_[lane] + variable_index) * length + time);
        bounds[lane] = load_masked(source, 2 * (length - time));
        __builtin_prefetch(reinterpret_cast<void*>(uintptr_t(source) + prefetch_distance_bytes));
      }
      transpose(bounds);
      IVTS_UNROLL
      for (int i = 0; i < kLaneCount / 2; ++i) {
        const V lower = bounds[2 * i], upper = bounds[2 * i + 1];
        destination[time + i] = metric_params_.pivot ? propagate_missing(upper, lower)
                                                     : propagate_missing(lower, upper);
      }
    }
  }

  // The last strip may extend past the last row, where words_ is 0. If the image is symmetric, this
  // also clears the bits left of the strips' diagonal blocks.
  template <class Metric, class Dimension>
  __attribute__((flatten, noinline)) void clear_nonrecurrent_bits(const Metric metric,
                                                                  const Dimension dimension,
                                                                  const HardPixelOp<V> pixel_op) {
    const bool is_symmetric = !params_.is_cross;
    const IntervalBounds<V>* const column_bounds = is_symmetric ? row_bounds_ : column_bounds_;
    const int row_count = params_.row_count, column_count = params_.column_count,
              time_delay = params_.time_delay;
    for (int top = 0; top < row_count; top += kStripHeight) {
      LaneWords row_words[kStripHeight] = {};
      LaneWords column_mask = splat<LaneWords>(1u << (is_symmetric ? top : 0));
      for (int k = is_symmetric ? top : 0; k < column_count; ++k, column_mask += column_mask) {
        const auto squared_distances = sum_lags(dimension, [&](int lag) {
          return StripVectors<Real>::create([&](int r) {
            return metric.compute_squared_distance(row_bounds_[top + r + lag * time_delay] -
                                                   column_bounds[k + lag * time_delay]);
          });
        });
        IVTS_UNROLL
        for (int r = 0; r < kStripHeight; ++r) {
          row_words[r] = set_bits_where(pixel_op.is_recurrent(squared_distances.rows[r]),
                                        row_words[r], column_mask);
        }
      }
      IVTS_UNROLL
      for (int r = 0; r < kStripHeight; ++r) words_[top + r] &= row_words[r];
    }
  }

  // ORs each lane's bit matrix with its transpose, which swaps off-diagonal quadrants recursively.
  template <int kSize>
  void mirror_upper_triangle() {
    LaneWords transposed[kSize];
    IVTS_UNROLL
    for (int row = 0; row < kSize; ++row) transposed[row] = words_[row];
    IVTS_UNROLL
    for (int level = 0; level < __builtin_ctz(kSize); ++level) {
      const int side = 1 << level;
      IVTS_UNROLL
      for (int i = 0; i < kSize / 2; ++i) {
        LaneWords &upper = transposed[i + (i & -side)], &lower = transposed[i + (i & -side) + side];
        const LaneWords difference = (upper >> side ^ lower) & (~0u / ((1u << side) + 1));
        upper ^= difference << side;
        lower ^= difference;
      }
    }
    for (int row = 0; row < params_.row_count; ++row) words_[row] |= transposed[row];
  }

  void concatenate_rows(BitRowBlock& row_block, int first_lane) const {
    using Words = Vector<uint32_t, kLaneCount>;
    const int row_count = params_.row_count, column_count = params_.column_count;
    Words packed{};
    for (int row = 0, block = 0, bit_count = 0; row < row_count; ++row) {
      const Words bits = __builtin_convertvector(words_[row], Words);
      packed |= bits << bit_count;
      if ((bit_count += column_count) >= kWordBits) {
        store(row_block.get_words(block++) + first_lane, packed);
        bit_count -= kWordBits;
        packed = bits >> 1 >> (column_count - bit_count - 1);
      }
      if (row == row_count - 1) store(row_block.get_words(block) + first_lane, packed);
    }
  }

  const KernelParams<Real>& params_;
  const MetricParams<Real> metric_params_;
  ForwardTask<Real, HardPixelOp<Real>> task_;
  AlignedBuffer2D<Real> squared_thresholds_;  // one vector per variable
  int lane_ = 0;
  int64_t series_indices_[kLaneCount];  // of each lane's first variable
  IntervalBounds<V> row_bounds_[kMaxLength + kStripHeight] = {}, column_bounds_[kMaxLength];
  LaneWords words_[kWordBits] = {};  // one per row
};

}  // namespace ivts::IVTS_ISA
