// Maps squared distances to pixels. A pixel starts at 1, and `accumulate` applies one variable.
#pragma once

#include "metric.h"

namespace ivts {

// The scalar parameters of one variable of one image.
template <class Real>
struct ThresholdParams {
  Real scale, threshold, sharpness;

  static IVTS_INLINE ThresholdParams create(const KernelParams<Real>& params, Real scale,
                                            ImageIndex image, int variable_index) {
    return {scale,
            params.threshold.at(image.sample, image.channel, image.variable + variable_index),
            params.sharpness.at(image.sample, 0, 0)};
  }
  IVTS_INLINE bool operator==(const ThresholdParams& other) const {
    return scale == other.scale && threshold == other.threshold && sharpness == other.sharpness;
  }
  IVTS_INLINE bool is_within_threshold(Real squared_distance) const {
    return compute_distance(squared_distance, scale) <= threshold;
  }
};

// The largest squared distance whose rounded root is within the threshold. Comparing with
// threshold² would lose ties.
template <class Real>
IVTS_INLINE Real compute_squared_threshold(const ThresholdParams<Real>& params) {
  if (!(params.threshold >= 0)) return Real(NAN);
  if (params.threshold == Real(INFINITY)) return params.threshold;
  using Int = Bits<Real>;
  const Int infinity = bit_cast<Int>(Real(INFINITY));
  const auto is_within = [&](Int bits) { return params.is_within_threshold(bit_cast<Real>(bits)); };

  // The result is within a few ulps of the estimate, unless something underflows.
  constexpr int kWindowSize = 8;
  const Int estimate =
      bit_cast<Int>(clamp_to_zero(params.threshold * params.threshold / params.scale));
  const Int first = min<Int>(max<Int>(estimate - 2, 0), infinity - kWindowSize);
  Int within_count = 0;
  for (Int i = 0; i < kWindowSize; ++i) within_count += is_within(first + i);
  Int inside = within_count ? first + within_count - 1 : 0;
  Int outside = within_count < kWindowSize ? first + within_count : infinity;
  while (outside - inside > 1) {
    const Int middle = inside + (outside - inside) / 2;
    (is_within(middle) ? inside : outside) = middle;
  }
  return bit_cast<Real>(inside);
}

template <class Real>
struct HardPixelOp {
  Real squared_threshold;

  static IVTS_INLINE HardPixelOp create(const ThresholdParams<Real>& params) {
    return {compute_squared_threshold(params)};
  }
  template <class V>
  IVTS_INLINE auto is_recurrent(V squared_distance) const {
    return squared_distance <= squared_threshold;
  }
  template <class V>
  IVTS_INLINE V accumulate(V pixel, V squared_distance) const {
    return is_recurrent(squared_distance) ? pixel : V{};
  }
};

template <class Real>
struct SmoothPixelOp {
  ThresholdParams<Real> params;

  static IVTS_INLINE SmoothPixelOp create(const ThresholdParams<Real>& params) { return {params}; }
  // (1 + tanh(sharpness · margin)) / 2, with margin = threshold − distance.
  template <class V>
  IVTS_INLINE V compute_sigmoid(V margin) const {
    const V exponential =
        Math<V>::compute_exp_of_product(splat<V>(Real(-2) * params.sharpness), margin);
    return Math<V>::divide(splat<V>(Real(1)), Real(1) + exponential);
  }
  template <class V>
  IVTS_INLINE V accumulate(V pixel, V squared_distance) const {
    const V margin = params.threshold - compute_distance(squared_distance, params.scale);
    const V product = pixel * compute_sigmoid(margin);
    return squared_distance == squared_distance ? product : V{};
  }
};

template <class Real>
struct DistancePixelOp {
  Real scale;

  static IVTS_INLINE DistancePixelOp create(const ThresholdParams<Real>& params) {
    return {params.scale};
  }
  template <class V>
  IVTS_INLINE V accumulate(V, V squared_distance) const {
    return compute_distance(squared_distance, scale);
  }
};

// Calls `callback` with a default instance of the forward pass's pixel op.
template <class Real, class Callback>
void dispatch_pixel_op(OutputKind output_kind, Callback&& callback) {
  if (output_kind == OutputKind::kDistance) return callback(DistancePixelOp<Real>{});
  if (output_kind == OutputKind::kSmooth) return callback(SmoothPixelOp<Real>{});
  return callback(HardPixelOp<Real>{});
}

}  // namespace ivts
