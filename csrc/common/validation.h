// Validates a caller's addresses and shapes, and converts them to KernelParams.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "params.h"

namespace ivts {

// A contiguous array. Missing trailing axes have length 1.
struct TensorDescriptor {
  uintptr_t address;
  std::array<int64_t, 4> shape;
  int itemsize;
  bool is_on_host;
};

// The fields of PlotParams in Python.
struct PlotArgs {
  TensorDescriptor x;
  std::optional<TensorDescriptor> other;
  TensorDescriptor kernel;
  TensorDescriptor threshold;  // holds rates if kThreshold computes it
  TensorDescriptor sharpness;
  std::vector<int> metric_kinds;
  OutputKind output_kind;
  bool is_joint;
  int channel_count, dimension, time_delay;
  std::vector<int> size;
  NormKind norm_kind = NormKind::kEuclidean;
  int theiler_window = 0;
};

// Python validates users' arguments. These checks keep direct callers of the op within bounds.
inline void require(bool condition, const char* name, const char* expectation) {
  if (!condition) {
    throw std::invalid_argument(std::string("ivts_gpu: ") + name + " must " + expectation);
  }
}

template <class T, int kCapacity>
void bind_operand(Operand<T, kCapacity>& operand, const char* name, const TensorDescriptor& tensor,
                  const PlotArgs& args, int64_t expected_item_count) {
  const int64_t sample_count = tensor.shape[0], channel_count = tensor.shape[1];
  const int64_t item_count = tensor.shape[2] * tensor.shape[3];
  require(tensor.itemsize == sizeof(T), name, "have the dtype of x, or float64 for rates");
  require((sample_count == 1 || sample_count == args.x.shape[0]) &&
              (channel_count == 1 || channel_count == args.channel_count) &&
              (item_count == 1 || item_count == expected_item_count),
          name, "broadcast over the samples, channels and variables");
  operand.data = reinterpret_cast<const T*>(tensor.address);
  operand.sample_stride = sample_count > 1 ? channel_count * item_count : 0;
  operand.channel_stride = channel_count > 1 ? item_count : 0;
  operand.item_stride = item_count > 1;
  if (tensor.is_on_host == args.x.is_on_host) return;
  const int64_t value_count = sample_count * channel_count * item_count;
  require(tensor.is_on_host && value_count <= kCapacity, name, "be on the device of x");
  std::copy_n(operand.data, value_count, operand.values);
  operand.data = nullptr;
}

template <class Real>
KernelParams<Real> make_kernel_params(const PlotArgs& args, bool is_backward) {
  const TensorDescriptor &x = args.x, &other = args.other ? *args.other : x;
  const int64_t last_lag_offset = int64_t{args.dimension - 1} * args.time_delay;
  for (const TensorDescriptor* series : {&x, &other}) {
    require(series->itemsize == sizeof(Real) && series->is_on_host == x.is_on_host &&
                series->shape[0] == x.shape[0] && series->shape[1] == x.shape[1] &&
                series->shape[3] == 2,
            "x and other", "be (n, d, T, 2) with the same n, d, dtype and device");
    require(args.dimension > 0 && args.time_delay > 0 && last_lag_offset < series->shape[2] &&
                series->shape[2] <= 1 << 30,
            "T", "be in ((dimension - 1) * time_delay, 2^30], with both of those positive");
  }
  require(x.shape[1] > 0 && args.channel_count > 0 && x.shape[1] * args.channel_count <= 1 << 24,
          "d * channel_count", "be in [1, 2^24]");

  KernelParams<Real> params{};
  params.x = reinterpret_cast<const Real*>(x.address);
  params.other = reinterpret_cast<const Real*>(other.address);
  params.sample_count = x.shape[0];
  params.variable_count = int(x.shape[1]);
  params.channel_count = args.channel_count;
  params.length = int(x.shape[2]);
  params.other_length = int(other.shape[2]);
  params.dimension = args.dimension;
  params.time_delay = args.time_delay;
  params.row_count = int(params.length - last_lag_offset);
  params.column_count = int(params.other_length - last_lag_offset);
  params.is_cross = args.other.has_value();
  params.is_joint = args.is_joint;
  params.is_pooled = !args.size.empty();
  params.height = params.is_pooled ? args.size.at(0) : params.row_count;
  params.width = params.is_pooled ? args.size.at(1) : params.column_count;
  params.output_kind = args.output_kind;
  require(params.height > 0 && params.width > 0, "size", "be positive");
  params.norm_kind = args.dimension > 1 ? args.norm_kind : NormKind::kEuclidean;
  params.theiler_window = args.theiler_window;
  require(0 <= args.theiler_window && args.theiler_window <= 1 << 30, "theiler_window",
          "be in [0, 2^30]");

  bind_operand(params.kernel, "kernel", args.kernel, args, 4);
  bind_operand(params.sharpness, "sharpness", args.sharpness, args, 1);
  if (params.output_kind == OutputKind::kThreshold && !is_backward) {
    bind_operand(params.rate, "rate", args.threshold, args, params.variable_count);
  } else {
    bind_operand(params.threshold, "threshold", args.threshold, args, params.variable_count);
  }
  const int metric_count = int(args.metric_kinds.size());
  require(metric_count == 1 ||
              (metric_count == params.channel_count && metric_count <= kMaxInlineValues),
          "metric_kinds", "have one item, or one for each of at most 64 channels");
  params.metric_kind.channel_stride = metric_count > 1;
  for (int i = 0; i < metric_count; ++i) {
    params.metric_kind.values[i] = MetricKind(args.metric_kinds[i]);
  }
  return params;
}

}  // namespace ivts
