// The parameters of one imaging call, as every kernel takes them.
#pragma once

#include <atomic>

#include "pooling.h"

namespace ivts {

// ivts_gpu/ops/params.py defines the first three enums with the same values.
enum class OutputKind { kDistance, kHard, kSmooth, kStraightThrough, kThreshold };
enum class MetricKind : uint8_t { kQuadratic, kHausdorff };
enum class NormKind { kEuclidean, kMaximum, kManhattan };
enum class ScalarType { kFloat32, kFloat64, kFloat16, kBfloat16, kUint8 };

inline int get_itemsize(ScalarType dtype) {
  constexpr int kItemsizes[] = {4, 8, 2, 2, 1};
  return kItemsizes[int(dtype)];
}

constexpr int kMaxInlineValues = 64;

// An array over (sample, channel, item), with stride 0 on broadcast axes. Up to kCapacity host
// values are passed by value, so that a GPU call needs no copy and can be captured in a graph.
template <class T, int kCapacity = kMaxInlineValues>
struct Operand {
  const T* data;  // null if `values` holds the array
  int64_t sample_stride, channel_stride, item_stride;
  T values[kCapacity];

  IVTS_INLINE T at(int64_t sample, int channel, int item) const {
    const int64_t i = sample * sample_stride + channel * channel_stride + item * item_stride;
    return data ? data[i] : values[i];
  }
};

// One image of the output. A joint image has `variable` 0.
struct ImageIndex {
  int64_t sample;
  int channel, variable;
};

template <class Real>
struct KernelParams {
  const Real* x;      // (sample_count, variable_count, length, 2): the rows
  const Real* other;  // (sample_count, variable_count, other_length, 2): the columns; x by default
  int64_t sample_count;
  int variable_count, channel_count, length, other_length;
  int dimension, time_delay;
  int row_count, column_count;  // trajectories in x and in other
  int height, width;            // of an output image
  bool is_cross, is_joint, is_pooled;
  OutputKind output_kind;
  NormKind norm_kind;  // kEuclidean if `dimension` is 1
  int theiler_window;
  Operand<Real> kernel;     // items: the four entries
  Operand<Real> threshold;  // items: variables
  Operand<double> rate;     // items: variables; read only by the forward pass of kThreshold
  Operand<Real, 1> sharpness;
  Operand<MetricKind> metric_kind;
  const std::atomic<bool>* is_cancelled;  // optional; only the CPU kernels read it

  IVTS_INLINE int joint_variable_count() const { return is_joint ? variable_count : 1; }
  IVTS_INLINE int images_per_channel() const { return is_joint ? 1 : variable_count; }
  IVTS_INLINE int64_t image_count() const {
    return sample_count * channel_count * images_per_channel();
  }
  IVTS_INLINE int64_t pair_count() const {
    return is_cross ? int64_t{row_count} * column_count : int64_t{row_count} * (row_count - 1) / 2;
  }

  // Such pairs count as missing.
  IVTS_INLINE bool is_in_theiler_window(int column_minus_row) const {
    return -theiler_window < column_minus_row && column_minus_row < theiler_window;
  }
  // Requires theiler_window > 0.
  IVTS_INLINE Range get_theiler_columns(int row) const {
    return {min(max(row - theiler_window + 1, 0), column_count),
            min(row, column_count - theiler_window) + theiler_window};
  }

  IVTS_INLINE ImageIndex get_image_index(int64_t index) const {
    const int64_t channel = images_per_channel() > 1 ? index / variable_count : index;
    const int64_t sample = channel_count > 1 ? channel / channel_count : channel;
    return {sample, int(channel - sample * channel_count),
            int(index - channel * images_per_channel())};
  }
  IVTS_INLINE const Real* get_row_series(int64_t sample, int variable) const {
    return x + (sample * variable_count + variable) * length * 2;
  }
  IVTS_INLINE const Real* get_column_series(int64_t sample, int variable) const {
    return other + (sample * variable_count + variable) * other_length * 2;
  }
};

// The output of a forward pass: contiguous images, or one Real for each threshold.
struct OutputBuffer {
  void* data;
  ScalarType dtype;
};

// The buffers of a backward pass. gradient.h describes the layout of `sums`.
template <class Real>
struct BackwardParams {
  const Real* grad_output;  // (sample_count, channel_count, images_per_channel, height, width)
  int64_t strides[5];
  Real* sums;  // zero-filled by the caller
  int pitch;   // at least `length`, and a multiple of kMaxLaneCount
  int split_count;
  bool has_parameter_gradients;
};

constexpr int kMaxLaneCount = 16;  // of a CPU vector

}  // namespace ivts
