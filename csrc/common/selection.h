// Selects the squared distance of a given rank by counting, without sorting or storing the values.
//
// Each pass counts the values up to a pivot, and records the nearest value on either side. The
// bracket therefore always ends on input values, and a run of ties takes one pass.
#pragma once

#include "scalar_math.h"

namespace ivts {

// `V` is a scalar or a SIMD vector. The comparisons exclude NaN, which marks a missing pair.
template <class V, class Count = int64_t>
struct PartitionStats {
  Count count{};  // of the values up to the pivot
  V max_within_pivot{};
  V min_above_pivot = splat<V>(INFINITY);

  IVTS_INLINE void add(V value, V pivot) {
    count = value <= pivot ? count + 1 : count;
    max_within_pivot = value <= pivot ? max(value, max_within_pivot) : max_within_pivot;
    min_above_pivot = value <= pivot ? min_above_pivot : min(value, min_above_pivot);
  }
  IVTS_INLINE void merge(const PartitionStats& other) {
    count += other.count;
    max_within_pivot = max(max_within_pivot, other.max_within_pivot);
    min_above_pivot = min(min_above_pivot, other.min_above_pivot);
  }
};

// The factor prevents ceil(0.07 × 100) from rounding up to 8.
IVTS_INLINE int64_t compute_rank(double rate, int64_t count) {
  return int64_t(std::ceil(rate * double(count) * (1 - 0x1p-50)));
}

// compute_stats(pivot) makes one pass, and `total` is its result for an infinite pivot. Ranks start
// at 1.
template <class Real, class ComputeStats>
IVTS_INLINE Real select_kth_smallest(int64_t rank, const PartitionStats<Real>& total,
                                     ComputeStats&& compute_stats) {
  if (total.count == 0) return 0;
  struct {
    Real low, high;  // inclusive bounds on the result
    int64_t count_below_low, count_up_to_high;
  } bracket{0, total.max_within_pivot, 0, total.count};

  // logit(rank) is about linear in log(D²), and a float's bit pattern approximates its logarithm.
  const auto approximate_logit = [&](double count) {
    return bit_cast<int64_t>(count) - bit_cast<int64_t>(double(total.count + 1) - count);
  };
  Real pivot = 0;
  int64_t previous_width = total.count;
  for (int pass = 1;; ++pass) {
    const PartitionStats<Real> stats = compute_stats(pivot);
    if (stats.count >= rank) {
      bracket.high = stats.max_within_pivot;
      bracket.count_up_to_high = stats.count;
    } else {
      bracket.low = stats.min_above_pivot;
      bracket.count_below_low = stats.count;
    }
    if (rank >= bracket.count_up_to_high) return bracket.high;
    if (rank == bracket.count_below_low + 1 || bracket.low >= bracket.high) return bracket.low;

    const int64_t low_logit = approximate_logit(double(bracket.count_below_low + 1));
    float fraction = float(approximate_logit(double(rank)) - low_logit) /
                     float(approximate_logit(double(bracket.count_up_to_high)) - low_logit);
    // Bisection where interpolation converges slowly bounds the pass count for any input.
    if (pass % 3 == 0) {
      const int64_t width = bracket.count_up_to_high - bracket.count_below_low;
      if (2 * width > previous_width) fraction = 0.5f;
      previous_width = width;
    }
    const auto low = bit_cast<Bits<Real>>(bracket.low);
    const auto span = bit_cast<Bits<Real>>(bracket.high) - low;
    pivot = bit_cast<Real>(low + min(Bits<Real>(fraction * float(span)), span - 1));
  }
}

}  // namespace ivts
