// The squared distance between two intervals, and between two trajectories.
//
// A metric is a functor of the differences (p, q) of the raw bounds: subtracting first keeps data
// far from zero accurate. A "squared distance" in the kernels is D² / MetricParams::scale.
#pragma once

#include "params.h"

namespace ivts {

// An interval's bounds, the kernel's pivot first. Both are NaN if either is missing.
template <class V>
struct alignas(2 * sizeof(V) <= 16 ? 2 * sizeof(V) : sizeof(V)) IntervalBounds {
  V p, q;
};

template <class V>
IVTS_INLINE IntervalBounds<V> operator-(const IntervalBounds<V>& a, const IntervalBounds<V>& b) {
  return {a.p - b.p, a.q - b.q};
}

template <class V, class Real>
IVTS_INLINE IntervalBounds<V> splat_bounds(IntervalBounds<Real> bounds) {
  return {splat<V>(bounds.p), splat<V>(bounds.q)};
}

template <class V>
IVTS_INLINE IntervalBounds<V> propagate_missing(V p, V q) {
  const V nan_if_missing = fma(p, V{}, q * V{});
  return {p + nan_if_missing, q + nan_if_missing};
}

// (p + shift·q)² + residual·q². Completing the square keeps K1 and K2 from cancelling.
template <class Real>
struct CompletedSquare {
  Real shift, residual;

  template <class V>
  IVTS_INLINE V compute_squared_distance(IntervalBounds<V> d) const {
    const V t = fma(splat<V>(shift), d.q, d.p);
    return fma(t, t, (residual * d.q) * d.q);
  }
  template <class V>
  IVTS_INLINE IntervalBounds<V> compute_half_gradient(IntervalBounds<V> d) const {
    const V t = fma(splat<V>(shift), d.q, d.p);
    return {t, fma(splat<V>(shift), t, residual * d.q)};
  }
};

// pp·p² + 2pq·p·q + qq·q², for the indefinite kernels that have no good pivot.
template <class Real>
struct ExpandedSquare {
  Real pp, pq, qq;

  template <class V>
  IVTS_INLINE V compute_squared_distance(IntervalBounds<V> d) const {
    return fma(fma(splat<V>(pp), d.p, (pq + pq) * d.q), d.p, (qq * d.q) * d.q);
  }
  template <class V>
  IVTS_INLINE IntervalBounds<V> compute_half_gradient(IntervalBounds<V> d) const {
    return {fma(splat<V>(pp), d.p, pq * d.q), fma(splat<V>(qq), d.q, pq * d.p)};
  }
};

template <class Real>
struct Hausdorff {
  template <class V>
  IVTS_INLINE V compute_squared_distance(IntervalBounds<V> d) const {
    return max(d.p * d.p, d.q * d.q);
  }
  template <class V>
  IVTS_INLINE IntervalBounds<V> compute_half_gradient(IntervalBounds<V> d) const {
    const V pp = d.p * d.p, qq = d.q * d.q;
    const V fraction = pp == qq ? splat<V>(Real(0.5)) : pp > qq ? splat<V>(Real(1)) : V{};
    return {fraction * d.p, (Real(1) - fraction) * d.q};
  }
};

// A kernel matrix, factored for its metric. Kernels compute it, so the host never reads the matrix.
template <class Real>
struct MetricParams {
  enum Kind { kCompleted, kExpanded, kHausdorff } kind;
  int pivot;  // the bound that is p: 0 lower, 1 upper
  Real scale, coefficients[3];

  static IVTS_INLINE MetricParams create(const KernelParams<Real>& params, int64_t sample,
                                         int channel) {
    if (params.metric_kind.at(0, channel, 0) == MetricKind::kHausdorff) {
      return {kHausdorff, 0, 1, {}};
    }
    const auto get_entry = [&](int item) { return params.kernel.at(sample, channel, item); };
    const Real a = get_entry(0), c = get_entry(3), pq = (get_entry(1) + get_entry(2)) / -2;
    const int pivot = a >= c;
    const Real pp = pivot ? a : c, qq = pivot ? c : a;
    if (!(pp > 0 && -pp <= pq && pq <= pp && -pp <= qq)) return {kExpanded, pivot, 1, {pp, pq, qq}};
    const Real shift = pq / pp;
    return {kCompleted, pivot, pp, {shift, fma(-shift, pq, qq) / pp}};
  }

  template <class Callback>
  IVTS_INLINE void dispatch_metric(Callback&& callback) const {
    if (kind == kCompleted) {
      callback(CompletedSquare<Real>{coefficients[0], coefficients[1]});
    } else if (kind == kExpanded) {
      callback(ExpandedSquare<Real>{coefficients[0], coefficients[1], coefficients[2]});
    } else {
      callback(Hausdorff<Real>{});
    }
  }
};

// Every kernel sums lags in this order: left to right within groups, then the groups left to right.
// A fixed order keeps ties exact, and lets pixels on a diagonal share groups without subtraction.
constexpr int kLagGroupSize = 4;

// Sums compute_term(lag) over the lags.
template <class ComputeTerm>
IVTS_INLINE auto sum_lags(int dimension, ComputeTerm&& compute_term) {
  auto total = compute_term(0);
  IVTS_ROLLED
  for (int lag = 1; lag < min(dimension, kLagGroupSize); ++lag) total += compute_term(lag);
  IVTS_ROLLED
  for (int first = kLagGroupSize; first < dimension; first += kLagGroupSize) {
    auto group = compute_term(first);
    IVTS_ROLLED
    for (int lag = first + 1; lag < min(dimension, first + kLagGroupSize); ++lag) {
      group += compute_term(lag);
    }
    total += group;
  }
  return total;
}

constexpr int kStripSize = 8;

// One value for each pair of one trajectory with kCount consecutive others.
template <class T, int kCount = kStripSize>
struct Strip {
  static constexpr int kSize = kCount;
  T values[kCount];

  IVTS_INLINE T& operator[](int index) { return values[index]; }
  IVTS_INLINE const T& operator[](int index) const { return values[index]; }
  IVTS_INLINE void operator+=(const Strip& other) {
    IVTS_UNROLL
    for (int i = 0; i < kCount; ++i) values[i] += other.values[i];
  }
};

// The squared norm of the lags' distances. compute_terms(lag) gives a strip of their squares.
template <class ComputeTerms>
IVTS_INLINE auto combine_lags(NormKind norm_kind, int dimension, ComputeTerms&& compute_terms) {
  if (dimension == 1 || norm_kind == NormKind::kEuclidean) {
    return sum_lags(dimension, compute_terms);
  }
  decltype(compute_terms(0)) totals{};
  using V = std::decay_t<decltype(totals[0])>;
  IVTS_ROLLED
  for (int lag = 0; lag < dimension; ++lag) {
    auto terms = compute_terms(lag);
    if (norm_kind == NormKind::kManhattan) {
      IVTS_UNROLL
      for (int i = 0; i < terms.kSize; ++i) totals[i] += Math<V>::sqrt(terms[i]);
    } else {
      IVTS_UNROLL
      for (int i = 0; i < terms.kSize; ++i) {
        totals[i] = terms[i] == terms[i] ? max(terms[i], totals[i]) : terms[i];
      }
    }
  }
  if (norm_kind == NormKind::kManhattan) {
    IVTS_UNROLL
    for (int i = 0; i < totals.kSize; ++i) totals[i] *= totals[i];
  }
  return totals;
}

// A strip's squared distances. get_differences(lag)[i] is the difference of pair i at that lag.
template <class V, class Metric, class GetDifferences>
IVTS_INLINE Strip<V> compute_strip(const Metric metric, NormKind norm_kind, int dimension,
                                   GetDifferences&& get_differences) {
  return combine_lags(norm_kind, dimension, [&](int lag) {
    const auto differences = get_differences(lag);
    Strip<V> terms;
    IVTS_UNROLL
    for (int i = 0; i < kStripSize; ++i) {
      terms.values[i] = metric.compute_squared_distance(differences[i]);
    }
    return terms;
  });
}

template <class V, class Real>
IVTS_INLINE V compute_distance(V squared_distance, Real scale) {
  return Math<V>::sqrt(scale * squared_distance);
}

}  // namespace ivts
