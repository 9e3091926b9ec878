// Lag sums shared along diagonals. Consecutive pixels on a diagonal sum mostly the same terms, so
// with one diagonal per lane, each term and each group of lags is computed once.
#pragma once

#include "../../common/pooling.h"
#include "soa_series.h"

namespace ivts::IVTS_ISA {

constexpr int kStripHeight = 4;  // rows per inner-loop iteration

template <class Real>
struct StripVectors {
  static constexpr int kSize = kStripHeight;
  Vector<Real> rows[kStripHeight];

  IVTS_INLINE Vector<Real>& operator[](int r) { return rows[r]; }
  template <class GetRow>
  static IVTS_INLINE StripVectors create(GetRow&& get_row) {
    StripVectors strip;
    IVTS_UNROLL
    for (int r = 0; r < kStripHeight; ++r) strip.rows[r] = get_row(r);
    return strip;
  }
  IVTS_INLINE void operator+=(const StripVectors& other) {
    IVTS_UNROLL
    for (int r = 0; r < kStripHeight; ++r) rows[r] += other.rows[r];
  }
};

template <class Real>
class DiagonalLagSums {
  using V = Vector<Real>;
  using StripDistances = StripVectors<Real>;
  static constexpr int kLaneCount = kLanes<Real>;

 public:
  // Padding at both ends of a row, so that the loops need no bounds check.
  static constexpr int kMargin = 32 + kLaneCount;

  // Returns true if sharing along diagonals of `row_count` rows is faster than summing each pixel's
  // lags directly.
  static bool is_profitable(const KernelParams<Real>& params, int row_count) {
    const double mean_row_count = min(row_count, params.row_count / 2 + 1);
    return params.norm_kind == NormKind::kEuclidean && get_lag_span(params) < 1 << 16 &&
           2.2 * mean_row_count + 1.5 * get_lag_span(params) < mean_row_count * params.dimension;
  }

  DiagonalLagSums(const KernelParams<Real>& params, int max_row_count)
      : params_(params),
        buffers_(max_row_count ? 2 : 0,
                 (max_row_count + get_lag_span(params) + 2 * kStripHeight) * kLaneCount) {}

  // Covers `rows` from `lower_bandwidth` columns left of the main diagonal, kLaneCount diagonals at
  // a time. Calls callback(band_rows, left): band_rows.begin starts at column `left`, and is a
  // multiple of `row_alignment` after rows.begin.
  template <class Callback>
  IVTS_INLINE void for_each_diagonal_band(Range rows, int lower_bandwidth, int row_alignment,
                                          Callback&& callback) const {
    const int first_column =
        max(rows.begin - lower_bandwidth, -round_up(rows.size() - 1, kLaneCount));
    for (int left = first_column; left < params_.column_count; left += kLaneCount) {
      const int skipped_row_count = max(-left - kLaneCount + 1, 0) / row_alignment * row_alignment;
      callback(Range{rows.begin + skipped_row_count,
                     rows.begin + min(rows.size(), params_.column_count - left)},
               left + skipped_row_count);
    }
  }

  // Returns get_strip(r): the squared distances of the strip from row rows.begin + r, where row
  // rows.begin + i starts at column left + i.
  IVTS_INLINE auto compute_distances(const SoaSeries<Real>& series, int variable_index, Range rows,
                                     int left) const {
    const int dimension = params_.dimension, time_delay = params_.time_delay;
    const int group_count = dimension < 2 * kLagGroupSize ? 0 : dimension / kLagGroupSize;
    const int row_count = round_up(rows.size(), kStripHeight);
    series.metric_params().dispatch_metric([&](auto metric) {
      compute_terms(metric, series.row_view().slice(variable_index, rows.begin),
                    series.column_view().slice(variable_index, left),
                    row_count + int(get_lag_span(params_)));
    });
    if (group_count) sum_groups(row_count + (group_count - 1) * kLagGroupSize * time_delay);

    return [=, terms = buffers_[0], sums = buffers_[1]](int r) {
      const auto sum_remainder = [&] {
        const int first = group_count * kLagGroupSize;
        return sum_lags(dimension - first,
                        [&](int lag) { return load_strip(terms, r + (first + lag) * time_delay); });
      };
      if (group_count == 0) return sum_remainder();
      StripDistances total = load_strip(sums, r);
      for (int group = 1; group < group_count; ++group) {
        total += load_strip(sums, r + group * kLagGroupSize * time_delay);
      }
      if (dimension % kLagGroupSize) total += sum_remainder();
      return total;
    };
  }

 private:
  static int64_t get_lag_span(const KernelParams<Real>& params) {
    return int64_t{params.dimension - 1} * params.time_delay;
  }
  static IVTS_INLINE StripDistances load_strip(const Real* buffer, int64_t row) {
    return StripDistances::create([&](int r) { return load(buffer + (row + r) * kLaneCount); });
  }

  template <class Metric>
  __attribute__((noinline)) void compute_terms(const Metric metric, const SoaView<Real> rows,
                                               const SoaView<Real> columns,
                                               int64_t row_count) const {
    Real* const terms = buffers_[0];
#pragma GCC unroll 4
    for (int64_t t = 0; t < row_count; ++t) {
      store(terms + t * kLaneCount,
            metric.compute_squared_distance(splat_bounds<V>(rows.get_bounds(0, t)) -
                                            columns.load_bounds(0, t)));
    }
  }

  __attribute__((noinline)) void sum_groups(int64_t row_count) const {
    const Real* const terms = buffers_[0];
    Real* const sums = buffers_[1];
    const int64_t time_delay = params_.time_delay;
    for (int64_t t = 0; t < row_count; t += kStripHeight) {
      const StripDistances sum =
          sum_lags(kLagGroupSize, [&](int lag) { return load_strip(terms, t + lag * time_delay); });
      IVTS_UNROLL
      for (int r = 0; r < kStripHeight; ++r) store(sums + (t + r) * kLaneCount, sum.rows[r]);
    }
  }

  const KernelParams<Real>& params_;
  AlignedBuffer2D<Real> buffers_;  // the terms, and the sums of their groups
};

}  // namespace ivts::IVTS_ISA
