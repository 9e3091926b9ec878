// Decides most pixels of a hard image in 16-bit fixed point, at a third of the cost of floats.
//
// Each interval is mapped to the plane in which the metric is Euclidean, and rounded to a pair of
// int16. That changes a distance by at most margin_, so only the pixels within margin_ of the
// threshold are ambiguous. Those are recomputed in floating point, which makes the result equal to
// that of the floating-point kernels bit for bit.
#pragma once

#include <vector>

#include "../../common/pixel_ops.h"
#include "../distance/soa_series.h"
#include "../simd/int16_pairs.h"

namespace ivts::IVTS_ISA {

template <class Real>
class FixedPointFilter {
  using V = Vector<Real>;
  using PixelOp = HardPixelOp<Real>;
  static constexpr int kLaneCount = kLanes<Real>;
  // Above this, DiagonalLagSums is faster.
  static constexpr int kMaxDimension = sizeof(Real) == 4 ? 6 : 16;
  static constexpr Real kMinRadius = 64;  // below this, too many pixels are ambiguous

 public:
  static bool is_supported(const KernelParams<Real>& params) {
    return kHasInt16Pairs && params.norm_kind == NormKind::kEuclidean &&
           params.dimension <= kMaxDimension &&
           min(params.length, params.other_length) >= kLaneCount;
  }

  explicit FixedPointFilter(const KernelParams<Real>& params)
      : params_(params),
        variable_count_(params.joint_variable_count()),
        // Rounding moves each of 2 · dimension differences by less than 1, and floating-point
        // errors, here and in the metric, by less than 1/8; see compute_extent.
        margin_(Real(1.125) * std::sqrt(Real(2 * params.dimension))),
        rows_(variable_count_, params.length, 0, kWordBits),
        other_(params.is_cross ? variable_count_ : 0, params.other_length),
        row_panel_(1, int64_t{variable_count_} * params.dimension * kWordBits),
        ambiguous_words_(params.column_count) {}

  // Converts `series` to fixed point, with the same threshold radius for every variable. Returns
  // false if the metric is not Euclidean, a value is missing, or the radius is too small.
  bool quantize(const SoaSeries<Real>& series, const PixelOp* pixel_ops) {
    const MetricParams<Real>& metric_params = series.metric_params();
    metric_ = {metric_params.coefficients[0], metric_params.coefficients[1]};
    if (metric_params.kind != MetricParams<Real>::kCompleted || !(metric_.residual >= 0))
      return false;
    weight_ = std::sqrt(metric_.residual);
    row_view_ = series.row_view(), column_view_ = series.column_view(), pixel_ops_ = pixel_ops;

    // Differences must fit in int16, their summed squares in int32, and band_width_ in int16.
    const Real max_extent = (INT16_MAX - 8) / std::sqrt(Real(params_.dimension));
    Real radius = (INT16_MAX - 8) / (4 * margin_);
    for (int variable_index = 0; variable_index < variable_count_; ++variable_index) {
      const Real squared_threshold = pixel_ops[variable_index].squared_threshold;
      const Real max_radius =
          std::sqrt(squared_threshold) / compute_extent(variable_index) * max_extent;
      // The error bound excludes squares that underflow or overflow near the threshold.
      if (!(max_radius >= kMinRadius && squared_threshold > 1e-30 && squared_threshold < 1e30)) {
        return false;
      }
      radius = min(radius, max_radius);
    }
    band_begin_ = int32_t((radius - margin_) * (radius - margin_));
    band_width_ = int32_t(4 * radius * margin_) + 2;
    for (int variable_index = 0; variable_index < variable_count_; ++variable_index) {
      const Real scale = radius / std::sqrt(pixel_ops[variable_index].squared_threshold);
      store_pairs(row_view_, params_.length, variable_index, scale, rows_);
      if (params_.is_cross) {
        store_pairs(column_view_, params_.other_length, variable_index, scale, other_);
      }
    }
    return true;
  }

  // Computes the column-major words of `rows`, at most 32, from `first_column`. Returns false if so
  // many pixels are ambiguous that a floating-point kernel is faster.
  bool compute_words(Range rows, int first_column, uint32_t* words) {
    int32_t* panel = row_panel_[0];
    for (int variable_index = 0; variable_index < variable_count_; ++variable_index) {
      for (int lag = 0; lag < params_.dimension; ++lag, panel += kWordBits) {
        copy_in_packing_order(rows_[variable_index] + rows.begin + lag * params_.time_delay, panel);
      }
    }
    constexpr std::integral_constant<int, 1> kOne;
    const uint32_t row_mask = ~0u >> (kWordBits - rows.size());
    const auto classify = [&](auto variable_count, auto dimension) {
      return classify_columns(variable_count, dimension, first_column, row_mask, words);
    };
    const int word_count = params_.dimension > 1 ? classify(variable_count_, params_.dimension)
                           : variable_count_ > 1 ? classify(variable_count_, kOne)
                                                 : classify(kOne, kOne);
    // The measured break-even point, in ambiguous pixels per word, grows with the terms per pixel.
    const int64_t term_count = int64_t{variable_count_} * params_.dimension;
    int64_t remaining_pixel_count =
        (params_.column_count - first_column) * term_count / (term_count + 4) + 8;
    for (int i = 0; i < word_count; ++i) {
      auto [column, bits] = ambiguous_words_[i];
      for (; bits; bits &= bits - 1) {
        if (--remaining_pixel_count < 0) return false;
        const int bit = __builtin_ctz(bits);
        words[column] |= uint32_t{is_recurrent(rows.begin + bit, column)} << bit;
      }
    }
    return true;
  }

 private:
  struct AmbiguousWord {
    int column;
    uint32_t bits;
  };

  // Calls callback(time, p + shift · q, q) on vectors of the bounds, relative to the first row's.
  template <class Callback>
  IVTS_INLINE void for_each_projected(SoaView<Real> view, int length, int variable_index,
                                      Callback&& callback) const {
    const auto origin = splat_bounds<V>(row_view_.get_bounds(variable_index, 0));
    const V shift = splat<V>(metric_.shift);
    for (int first = 0; first < length; first += kLaneCount) {
      const int time = min(first, length - kLaneCount);
      const IntervalBounds<V> bounds = view.load_bounds(variable_index, time) - origin;
      callback(time, fma(shift, bounds.q, bounds.p), bounds.q);
    }
  }

  // Returns the larger range of the two coordinates, or infinity if a value is missing. It is at
  // least 1/8 of the range of q, so that a rounding error of a bound is at most 1/56 of a unit.
  Real compute_extent(int variable_index) const {
    V min_t{}, max_t{}, min_q{}, max_q{};
    const auto update = [&](int, V t, V q) {
      min_t = min(t, min_t), max_t = max(min(t, splat<V>(Real(INFINITY))), max_t);
      min_q = min(q, min_q), max_q = max(q, max_q);
    };
    for_each_projected(row_view_, params_.length, variable_index, update);
    if (params_.is_cross) {
      for_each_projected(column_view_, params_.other_length, variable_index, update);
    }
    const auto get_range = [](V minima, V maxima) {
      return reduce<Real>(maxima, [](auto a, auto b) { return max(a, b); }) -
             reduce<Real>(minima, [](auto a, auto b) { return min(a, b); });
    };
    return max(get_range(min_t, max_t), max(weight_, Real(0.125)) * get_range(min_q, max_q));
  }

  // Stores both coordinates with a bias of 2^15, which cancels in their differences.
  void store_pairs(SoaView<Real> view, int length, int variable_index, Real scale,
                   const AlignedBuffer2D<int32_t>& pairs) const {
    const auto round_down = [](V value, Real factor) {
      const V positive = fma(value, splat<V>(factor), splat<V>(Real(-INT16_MIN)));
      return Vector<uint32_t, kLaneCount>(
          __builtin_convertvector(positive, Vector<int32_t, kLaneCount>));
    };
    const Real q_scale = scale * weight_;
    uint32_t* const destination = reinterpret_cast<uint32_t*>(pairs[variable_index]);
    for_each_projected(view, length, variable_index, [&](int time, V t, V q) {
      store(destination + time, round_down(t, scale) | round_down(q, q_scale) << 16);
    });
  }

  // Sets the bits that are certainly recurrent, and returns the length of ambiguous_words_.
  template <class VariableCount, class Dimension>
  __attribute__((noinline)) int classify_columns(VariableCount variable_count, Dimension dimension,
                                                 int first_column, uint32_t row_mask,
                                                 uint32_t* __restrict words) {
    const AlignedBuffer2D<int32_t>& columns = params_.is_cross ? other_ : rows_;
    const int32_t *const first_pairs = columns[0], *const panel = row_panel_[0];
    const int64_t pitch = columns.pitch(), time_delay = params_.time_delay;
    const int column_count = params_.column_count;
    const int32_t band_begin = band_begin_, band_width = band_width_;
    AmbiguousWord* __restrict ambiguous_end = ambiguous_words_.data();
    for (int column = first_column; column < column_count; ++column) {
      const auto sum_squares = [&](int variable_index) __attribute__((always_inline)) {
        const int32_t* const pairs = first_pairs + variable_index * pitch + column;
        const int32_t* const rows = panel + int64_t{variable_index} * dimension * kWordBits;
        WordLanes sums = compute_pair_distances(rows, pairs[0]);
        for (int64_t lag = 1; lag < dimension; ++lag) {
          sums =
              combine(sums, compute_pair_distances(rows + lag * kWordBits, pairs[lag * time_delay]),
                      [](auto a, auto b) { return a + b; });
        }
        return sums;
      };
      WordLanes maxima = sum_squares(0);
      for (int variable_index = 1; variable_index < variable_count; ++variable_index) {
        maxima =
            combine(maxima, sum_squares(variable_index), [](auto a, auto b) { return max(a, b); });
      }
      const auto [below_band, below_band_end] = compare_with_band(maxima, band_begin, band_width);
      words[column] = below_band & row_mask;
      // A branch would often be mispredicted on data with ties.
      const uint32_t ambiguous_bits = (below_band ^ below_band_end) & row_mask;
      *ambiguous_end = {column, ambiguous_bits};
      ambiguous_end += ambiguous_bits != 0;
    }
    return int(ambiguous_end - ambiguous_words_.data());
  }

  bool is_recurrent(int row, int column) const {
    bool result = true;
    for (int variable_index = 0; variable_index < variable_count_; ++variable_index) {
      result &= pixel_ops_[variable_index].is_recurrent(sum_lags(params_.dimension, [&](int lag) {
        const int offset = lag * params_.time_delay;
        return metric_.compute_squared_distance(
            row_view_.get_bounds(variable_index, row + offset) -
            column_view_.get_bounds(variable_index, column + offset));
      }));
    }
    return result;
  }

  const KernelParams<Real>& params_;
  const int variable_count_;
  const Real margin_;
  AlignedBuffer2D<int32_t> rows_, other_;  // one row of pairs per variable
  AlignedBuffer2D<int32_t> row_panel_;     // (variable_count, dimension, 32)
  std::vector<AmbiguousWord> ambiguous_words_;

  // Set by quantize.
  CompletedSquare<Real> metric_{};
  Real weight_ = 0;  // of q
  SoaView<Real> row_view_{}, column_view_{};
  const PixelOp* pixel_ops_ = nullptr;
  int32_t band_begin_ = 0, band_width_ = 0;  // of the ambiguous squared distances
};

}  // namespace ivts::IVTS_ISA
