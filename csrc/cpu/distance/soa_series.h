// The input series of one image, as a structure of arrays for vector loads.
#pragma once

#include "../../common/metric.h"
#include "../cancellation.h"
#include "../simd/aligned_buffer.h"
#include "../simd/vector_math.h"

namespace ivts::IVTS_ISA {

// Loads at most `count` interleaved intervals, as their lower and upper bounds. Other lanes are 0.
template <class Real>
IVTS_INLINE IntervalBounds<Vector<Real>> load_intervals(const Real* source, int count) {
  constexpr int kLaneCount = kLanes<Real>;
  count = min(count, kLaneCount);
  Vector<Real> halves[] = {load_masked(source, 2 * count), {}};
  if (2 * count > kLaneCount) halves[1] = load_masked(source + kLaneCount, 2 * count - kLaneCount);
  return propagate_missing(shuffle<DeinterleavePermutation<0>>(halves[0], halves[1]),
                           shuffle<DeinterleavePermutation<1>>(halves[0], halves[1]));
}

// One row of p and one of q per variable. Reads past the end of the series return NaN.
template <class Real>
struct SoaView {
  const Real* data;
  int64_t pitch;

  IVTS_INLINE SoaView slice(int variable_index, int64_t time) const {
    return {data + 2 * variable_index * pitch + time, pitch};
  }
  IVTS_INLINE IntervalBounds<Real> get_bounds(int variable_index, int64_t time) const {
    const Real* p = slice(variable_index, time).data;
    return {p[0], p[pitch]};
  }
  IVTS_INLINE IntervalBounds<Vector<Real>> load_bounds(int variable_index, int64_t time) const {
    const Real* p = slice(variable_index, time).data;
    return {load(p), load(p + pitch)};
  }
};

template <class Real>
class SoaSeries {
 public:
  explicit SoaSeries(const KernelParams<Real>& params, int64_t margin = 0)
      : params_(params),
        x_(2 * params.joint_variable_count(), params.length, NAN, margin),
        other_(params.is_cross ? 2 * params.joint_variable_count() : 0, params.other_length, NAN,
               margin) {}

  // Loads the series of `image`, and returns its MetricParams::scale.
  __attribute__((noinline)) Real load_series(ImageIndex image) {
    if (image.channel != channel_ || params_.kernel.sample_stride != 0) {
      metric_params_ = MetricParams<Real>::create(params_, image.sample, channel_ = image.channel);
    }
    for (int variable_index = 0; variable_index < params_.joint_variable_count();
         ++variable_index) {
      const int variable = image.variable + variable_index;
      deinterleave(params_.get_row_series(image.sample, variable), params_.length, x_,
                   variable_index);
      if (params_.is_cross) {
        deinterleave(params_.get_column_series(image.sample, variable), params_.other_length,
                     other_, variable_index);
      }
    }
    return metric_params_.scale;
  }

  const MetricParams<Real>& metric_params() const { return metric_params_; }
  SoaView<Real> row_view() const { return {x_[0], x_.pitch()}; }
  SoaView<Real> column_view() const {
    return params_.is_cross ? SoaView<Real>{other_[0], other_.pitch()} : row_view();
  }

 private:
  void deinterleave(const Real* series, int length, const AlignedBuffer2D<Real>& buffer,
                    int variable_index) const {
    constexpr int kLaneCount = kLanes<Real>;
    Real *lower = buffer[2 * variable_index + metric_params_.pivot],
         *upper = buffer[2 * variable_index + 1 - metric_params_.pivot];
    for (int time = 0; time < length; time += kLaneCount) {
      const auto bounds = load_intervals(series + int64_t{time} * 2, length - time);
      const auto valid_mask = make_iota<Real>() < length - time;
      store(lower + time, valid_mask ? bounds.p : splat<Vector<Real>>(Real(NAN)));
      store(upper + time, valid_mask ? bounds.q : splat<Vector<Real>>(Real(NAN)));
    }
  }

  const KernelParams<Real>& params_;
  MetricParams<Real> metric_params_{};
  int channel_ = -1;  // of metric_params_
  AlignedBuffer2D<Real> x_, other_;
};

}  // namespace ivts::IVTS_ISA
