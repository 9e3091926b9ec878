// The backward pass of one image row: the work of one CUDA thread, or of one CPU vector lane.
//
// It recomputes the row and adds to sums that no other row writes, so it is deterministic. The sums
// have shape (splits, samples, channels, variables, components, pitch). A split is a range of
// columns. The components are the lower and upper bound of each lag and then, with
// has_parameter_gradients, those of ParameterIndex.
#pragma once

#include "pixel_ops.h"

namespace ivts {

enum ParameterIndex { kKernelA, kKernelB, kKernelC, kThreshold, kSharpness, kParameterCount };

// The sums of one image, starting at its first row.
template <class Real>
struct RowSums {
  Real* data;
  int64_t variable_stride, component_stride;

  static IVTS_INLINE RowSums create(const KernelParams<Real>& params,
                                    const BackwardParams<Real>& backward, ImageIndex image,
                                    int split) {
    const int64_t component_count =
        2 * int64_t{params.dimension} + (backward.has_parameter_gradients ? kParameterCount : 0);
    const int64_t sample = split * params.sample_count + image.sample;
    const int64_t series =
        (sample * params.channel_count + image.channel) * params.variable_count + image.variable;
    const int64_t variable_stride = component_count * backward.pitch;
    return {backward.sums + series * variable_stride, variable_stride, backward.pitch};
  }
  IVTS_INLINE Real* get_address(int variable_index, int component, int row) const {
    return data + variable_index * variable_stride + component * component_stride + row;
  }
};

// The gradient of one output image.
template <class Real>
struct GradOutput {
  const Real* data;
  int64_t row_stride, column_stride;

  static IVTS_INLINE GradOutput create(const BackwardParams<Real>& backward, ImageIndex image) {
    const int64_t* strides = backward.strides;
    return {backward.grad_output + image.sample * strides[0] + image.channel * strides[1] +
                image.variable * strides[2],
            strides[3], strides[4]};
  }
  // Without `other`, x also supplies the columns, so its rows receive this gradient as well.
  IVTS_INLINE GradOutput transpose() const { return {data, column_stride, row_stride}; }
  IVTS_INLINE Real at(int row, int column) const {
    return data[row * row_stride + column * column_stride];
  }
};

// A gradient op maps a pixel's gradient to a `weight`, and the weight to the gradient of the
// distance and of the parameters. In a joint image, `grad_pixel` is already multiplied by the
// pixel.
struct DistanceGradientOp {
  template <class V>
  static IVTS_INLINE V compute_root(V value) {
    return Math<V>::approximate_sqrt(value);
  }
  template <class V, class Real>
  static IVTS_INLINE V compute_weight(const ThresholdParams<Real>&, V grad_pixel, V, bool) {
    return grad_pixel;
  }
  template <class V, class Real>
  static IVTS_INLINE V compute_grad_distance(const ThresholdParams<Real>&, V weight) {
    return weight;
  }
  template <class V, class Real>
  static IVTS_INLINE void add_parameter_gradients(const ThresholdParams<Real>&, V, V, V*) {}
};

// The sigmoid's derivative is 2σ(1 − σ), so a product's is the product times 2(1 − σ).
struct SmoothGradientOp : DistanceGradientOp {
  template <class V, class Real>
  static IVTS_INLINE V compute_weight(const ThresholdParams<Real>& params, V grad_pixel, V distance,
                                      bool is_joint) {
    const V sigmoid = SmoothPixelOp<Real>{params}.compute_sigmoid(params.threshold - distance);
    const V complement = fma(splat<V>(Real(-2)), sigmoid, splat<V>(Real(2)));
    return (is_joint ? grad_pixel : grad_pixel * sigmoid) * complement;
  }
  template <class V, class Real>
  static IVTS_INLINE V compute_grad_distance(const ThresholdParams<Real>& params, V weight) {
    return weight * -params.sharpness;
  }
  template <class V, class Real>
  static IVTS_INLINE void add_parameter_gradients(const ThresholdParams<Real>& params, V weight,
                                                  V distance, V* sums) {
    const V margin = params.threshold - distance;
    const auto is_finite = margin - margin == 0;
    sums[kThreshold] += is_finite ? weight * params.sharpness : V{};
    sums[kSharpness] += is_finite ? weight * margin : V{};
  }
};

// A threshold by rate is the distance of the pairs that tie with it. sums[kThreshold] counts them.
struct QuantileGradientOp : DistanceGradientOp {
  template <class V>
  static IVTS_INLINE V compute_root(V value) {
    return Math<V>::sqrt(value);
  }
  template <class V, class Real>
  static IVTS_INLINE V compute_weight(const ThresholdParams<Real>& params, V grad_pixel, V distance,
                                      bool) {
    return distance == params.threshold ? grad_pixel : V{};
  }
  template <class V, class Real>
  static IVTS_INLINE void add_parameter_gradients(const ThresholdParams<Real>&, V weight, V,
                                                  V* sums) {
    sums[kThreshold] += weight;
  }
};

template <class Callback>
void dispatch_gradient_op(OutputKind output_kind, Callback&& callback) {
  if (output_kind == OutputKind::kDistance) return callback(DistanceGradientOp{});
  if (output_kind == OutputKind::kThreshold) return callback(QuantileGradientOp{});
  return callback(SmoothGradientOp{});
}

// Scales `weight` by the derivative of D² with respect to one lag's squared distance. Under
// kMaximum, the first lag that attains the maximum takes `weight` and clears it.
template <class V>
IVTS_INLINE V consume_lag_weight(NormKind norm_kind, V lag_distance, V distance, V& weight) {
  if (norm_kind == NormKind::kManhattan) {
    const V scaled = weight * Math<V>::divide(distance, lag_distance);
    return (weight != 0) & (lag_distance > 0) ? scaled : V{};
  }
  const V lag_weight = lag_distance == distance ? weight : V{};
  weight = lag_distance == distance ? V{} : weight;
  return lag_weight;
}

// Adds the gradients of the kStripSize pixels of `row` that start at `column`.
//
// `row` provides get_differences(variable_index, column, lag), get_grad_pixel(column),
// get_threshold_params(variable_index) and add(variable_index, component, value). Past the last
// column, the pixel's gradient must be 0 or its difference NaN. In the Theiler window it must be 0.
// If kHasLags is false, params.dimension must be 1.
template <class V, class GradientOp, bool kHasLags, class Real, class Metric, class Row>
IVTS_INLINE void add_strip_gradients(const KernelParams<Real>& params,
                                     const MetricParams<Real>& metric_params, const Metric metric,
                                     bool has_parameter_gradients, const Row& row, int column) {
  const int dimension = kHasLags ? params.dimension : 1;
  const int variable_count = params.joint_variable_count();
  const bool is_joint = std::is_same_v<GradientOp, SmoothGradientOp> && variable_count > 1;
  const auto compute_distances = [&](int variable_index) {
    Strip<V> distances = compute_strip<V>(metric, params.norm_kind, dimension, [&](int lag) {
      return row.get_differences(variable_index, column, lag);
    });
    IVTS_UNROLL
    for (V& value : distances.values) {
      value = GradientOp::compute_root(metric_params.scale * value);
    }
    return distances;
  };

  V grad_pixels[kStripSize];
  IVTS_UNROLL
  for (int i = 0; i < kStripSize; ++i) grad_pixels[i] = row.get_grad_pixel(column + i);
  IVTS_ROLLED
  for (int variable_index = 0; is_joint && variable_index < variable_count; ++variable_index) {
    const SmoothPixelOp<Real> pixel_op{row.get_threshold_params(variable_index)};
    const Strip<V> distances = compute_distances(variable_index);
    IVTS_UNROLL
    for (int i = 0; i < kStripSize; ++i) {
      const V product =
          grad_pixels[i] * pixel_op.compute_sigmoid(pixel_op.params.threshold - distances[i]);
      grad_pixels[i] = distances[i] == distances[i] ? product : V{};
    }
  }

  IVTS_ROLLED
  for (int variable_index = 0; variable_index < variable_count; ++variable_index) {
    const ThresholdParams<Real> threshold_params = row.get_threshold_params(variable_index);
    const Strip<V> distances = compute_distances(variable_index);
    V weights[kStripSize], parameter_sums[kParameterCount] = {};
    IVTS_UNROLL
    for (int i = 0; i < kStripSize; ++i) {
      weights[i] =
          GradientOp::compute_weight(threshold_params, grad_pixels[i], distances[i], is_joint);
    }
    if (has_parameter_gradients) {
      IVTS_UNROLL
      for (int i = 0; i < kStripSize; ++i) {
        GradientOp::add_parameter_gradients(threshold_params, weights[i], distances[i],
                                            parameter_sums);
      }
    }
    // Twice the gradient of D². It is 0 where D is 0, missing, or has overflowed.
    IVTS_UNROLL
    for (int i = 0; i < kStripSize; ++i) {
      const V grad_distance = GradientOp::compute_grad_distance(threshold_params, weights[i]);
      const V quotient = Math<V>::divide(grad_distance, distances[i]);
      weights[i] = (distances[i] > 0) & (distances[i] < Real(INFINITY)) ? quotient : V{};
    }

    V pp{}, pq{}, qq{};
    IVTS_ROLLED
    for (int lag = 0; lag < dimension; ++lag) {
      const auto differences = row.get_differences(variable_index, column, lag);
      V lag_weights[kStripSize];
      IVTS_UNROLL
      for (int i = 0; i < kStripSize; ++i) lag_weights[i] = weights[i];
      if (kHasLags && params.norm_kind != NormKind::kEuclidean) {
        IVTS_UNROLL
        for (int i = 0; i < kStripSize; ++i) {
          const V term = metric_params.scale * metric.compute_squared_distance(differences[i]);
          lag_weights[i] = consume_lag_weight(params.norm_kind, GradientOp::compute_root(term),
                                              distances[i], weights[i]);
        }
      }
      // A pixel without weight may have a NaN difference.
      const auto add_term = [&](V& sum, int i, V a, V b) {
        sum = lag_weights[i] != 0 ? fma(a, b, sum) : sum;
      };
      V p{}, q{};
      IVTS_UNROLL
      for (int i = 0; i < kStripSize; ++i) {
        const IntervalBounds<V> gradient = metric.compute_half_gradient(differences[i]);
        add_term(p, i, lag_weights[i], gradient.p);
        add_term(q, i, lag_weights[i], gradient.q);
      }
      row.add(variable_index, 2 * lag + metric_params.pivot, metric_params.scale * p);
      row.add(variable_index, 2 * lag + 1 - metric_params.pivot, metric_params.scale * q);
      if (!has_parameter_gradients) continue;
      IVTS_UNROLL
      for (int i = 0; i < kStripSize; ++i) {
        const IntervalBounds<V> difference = differences[i];
        add_term(pp, i, lag_weights[i] * difference.p, difference.p);
        add_term(pq, i, lag_weights[i] * difference.p, difference.q);
        add_term(qq, i, lag_weights[i] * difference.q, difference.q);
      }
    }

    if (!has_parameter_gradients) continue;
    if (metric_params.kind != MetricParams<Real>::kHausdorff) {
      parameter_sums[kKernelA] = Real(0.5) * (metric_params.pivot ? pp : qq);
      parameter_sums[kKernelB] = Real(-0.5) * pq;
      parameter_sums[kKernelC] = Real(0.5) * (metric_params.pivot ? qq : pp);
    }
    IVTS_UNROLL
    for (int i = 0; i < kParameterCount; ++i) {
      row.add(variable_index, 2 * dimension + i, parameter_sums[i]);
    }
  }
}

}  // namespace ivts
