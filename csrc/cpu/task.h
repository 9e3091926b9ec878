// The unit of work of a forward pass: one band of rows of one image, or of all channels that share
// their squared distances.
#pragma once

#include <vector>

#include "../common/pixel_ops.h"
#include "parallel.h"

namespace ivts::IVTS_ISA {

template <class Real>
int count_fused_channels(const KernelParams<Real>& params) {
  return params.kernel.channel_stride == 0 && params.metric_kind.channel_stride == 0
             ? params.channel_count
             : 1;
}

// Returns the index of the first output image of task `task_index`.
template <class Real>
IVTS_INLINE int64_t get_first_image_index(const KernelParams<Real>& params, RowPartition partition,
                                          int channel_count, int64_t task_index) {
  const int64_t series_index =
      partition.band_count > 1 ? task_index / partition.band_count : task_index;
  const int64_t variable = channel_count > 1 ? series_index % params.images_per_channel() : 0;
  return (series_index - variable) * channel_count + variable;
}

// Returns the offset of `row` in the output, in pixels.
template <class Real>
IVTS_INLINE int64_t get_row_offset(const KernelParams<Real>& params, int64_t first_image_index,
                                   int channel, int row) {
  const int64_t image = first_image_index + int64_t{channel} * params.images_per_channel();
  return (image * params.height + row) * params.width;
}

template <class Real, class PixelOp>
class ForwardTask {
 public:
  ForwardTask(const KernelParams<Real>& params, RowPartition partition)
      : params_(params),
        partition_(partition),
        channel_count_(count_fused_channels(params)),
        do_thresholds_vary_(params.images_per_channel() > 1 ||
                            channel_count_ != params.channel_count || params.kernel.sample_stride ||
                            params.threshold.sample_stride || params.sharpness.sample_stride),
        threshold_params_(size_t(channel_count_) * params.joint_variable_count(),
                          ThresholdParams<Real>{NAN, NAN, NAN}),
        pixel_ops_(threshold_params_.size()) {}

  // Selects task `task_index`, and loads its input into `series`.
  template <class Series>
  void start(int64_t task_index, Series& series) {
    throw_if_cancelled(params_);
    const bool is_first = first_image_index_ < 0;
    first_image_index_ = get_first_image_index(params_, partition_, channel_count_, task_index);
    band_ = partition_[task_index];
    const ImageIndex image = params_.get_image_index(first_image_index_);
    const Real scale = series.load_series(image);
    if (is_first || do_thresholds_vary_) update_pixel_ops(image, scale);
  }

  int channel_count() const { return channel_count_; }
  Range band() const { return band_; }
  // Returns one pixel op per variable.
  const PixelOp* get_pixel_ops(int channel) const {
    return pixel_ops_.data() + channel * params_.joint_variable_count();
  }
  int64_t get_output_offset(int channel, int row) const {
    return get_row_offset(params_, first_image_index_, channel, row);
  }

 private:
  __attribute__((noinline)) void update_pixel_ops(ImageIndex first, Real scale) {
    for (int channel = 0, i = 0; channel < channel_count_; ++channel) {
      const ImageIndex image{first.sample, first.channel + channel, first.variable};
      for (int variable_index = 0; variable_index < params_.joint_variable_count();
           ++variable_index, ++i) {
        const ThresholdParams<Real> threshold_params =
            ThresholdParams<Real>::create(params_, scale, image, variable_index);
        if (threshold_params == threshold_params_[i]) continue;
        threshold_params_[i] = threshold_params;
        pixel_ops_[i] = PixelOp::create(threshold_params);
      }
    }
  }

  const KernelParams<Real>& params_;
  const RowPartition partition_;
  const int channel_count_;
  const bool do_thresholds_vary_;
  std::vector<ThresholdParams<Real>> threshold_params_;  // the cache key of pixel_ops_
  std::vector<PixelOp> pixel_ops_;                       // (channel_count, joint_variable_count)
  int64_t first_image_index_ = -1;
  Range band_{};
};

}  // namespace ivts::IVTS_ISA
