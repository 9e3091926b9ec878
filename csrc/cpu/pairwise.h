// Distances between complete series, with consecutive time steps in the lanes of a vector.
#pragma once

#include "distance/soa_series.h"
#include "parallel.h"
#include "params.h"

namespace ivts::IVTS_ISA {

// A running sum of squared distances.
template <class V, class Metric>
struct DistanceSum {
  V sum{};

  IVTS_INLINE void add(Metric metric, IntervalBounds<V> difference) {
    sum += metric.compute_squared_distance(difference);
  }
  IVTS_INLINE V get_total(Metric) const { return sum; }
};

// Summing the two squares separately takes three FMAs per term instead of five operations.
template <class V, class Real>
struct DistanceSum<V, CompletedSquare<Real>> {
  V t_sum{}, q_sum{};

  IVTS_INLINE void add(CompletedSquare<Real> metric, IntervalBounds<V> difference) {
    const V t = fma(splat<V>(metric.shift), difference.q, difference.p);
    t_sum = fma(t, t, t_sum);
    q_sum = fma(difference.q, difference.q, q_sum);
  }
  IVTS_INLINE V get_total(CompletedSquare<Real> metric) const {
    return t_sum + metric.residual * q_sum;
  }
};

// Computes one block of the distance matrix per task, a chunk of time steps at a time.
template <class Real>
class PairwiseKernel {
  using V = Vector<Real>;
  static constexpr int kLaneCount = kLanes<Real>;
  // A chunk of a block's rows and columns takes 256 KiB, which stays in the L2 cache.
  static constexpr int kMaxBlockSize = 64, kChunkLength = 1024 / sizeof(Real);
  static constexpr int kMaxVectorCount = kChunkLength / kLaneCount;

  static constexpr int kGroupSize = kLaneCount < 4 ? kLaneCount : 4;  // columns held in registers

 public:
  static RowPartition partition_series(int series_count) {
    const int block_count = ceil_div(series_count, kMaxBlockSize);
    return {series_count, round_up(ceil_div(series_count, block_count), kLaneCount)};
  }

  explicit PairwiseKernel(const PairwiseParams<Real>& params)
      : params_(params),
        row_partition_(partition_series(params.row_count)),
        column_partition_(partition_series(params.column_count)),
        vector_count_(
            int(min<int64_t>(ceil_div<int64_t>(params.length, kLaneCount), kMaxVectorCount))),
        rows_(row_partition_.band_height, 2 * vector_count_ * kLaneCount),
        columns_(column_partition_.band_height, 2 * vector_count_ * kLaneCount),
        totals_(row_partition_.band_height, column_partition_.band_height) {}

  void operator()(int64_t task_index) {
    const Range rows = row_partition_[task_index / column_partition_.band_count];
    Range columns = column_partition_[task_index];
    if (params_.is_symmetric) columns.begin = max(columns.begin, rows.begin);
    if (columns.size() <= 0) return;
    const int padded_column_count = round_up(columns.size(), kLaneCount);
    for (int row = 0; row < rows.size(); ++row) std::fill_n(totals_[row], padded_column_count, 0);
    for (int64_t time = 0; time < params_.length; time += kChunkLength) {
      const int length = int(min<int64_t>(params_.length - time, kChunkLength));
      load_chunk(params_.x, rows, rows.size(), time, length, rows_);
      load_chunk(params_.y, columns, padded_column_count, time, length, columns_);
      params_.metric_params.dispatch_metric([&](auto metric) {
        add_chunk(metric, rows.size(), padded_column_count, ceil_div(length, kLaneCount));
      });
    }
    store_distances(rows, columns);
  }

 private:
  // Lanes past `length` are 0, and buffer rows past `indices` repeat the last series.
  __attribute__((noinline)) void load_chunk(const Real* batch, Range indices, int buffer_row_count,
                                            int64_t time, int length,
                                            const AlignedBuffer2D<Real>& buffer) const {
    const int pivot = params_.metric_params.pivot;
    for (int row = 0; row < buffer_row_count; ++row) {
      const int index = min(indices.begin + row, indices.end - 1);
      const Real* const source = batch + 2 * (index * params_.length + time);
      for (int step = 0; step < length; step += kLaneCount) {
        const auto [lower, upper] = load_intervals(source + 2 * step, length - step);
        store(buffer[row] + 2 * step + pivot * kLaneCount, lower);
        store(buffer[row] + 2 * step + (1 - pivot) * kLaneCount, upper);
      }
    }
  }

  template <class Metric>
  __attribute__((noinline)) void add_chunk(const Metric metric, int row_count, int column_count,
                                           int vector_count) const {
    const int64_t pitch = columns_.pitch();
    const auto load_bounds = [](const Real* address) {
      return IntervalBounds<V>{load(address), load(address + kLaneCount)};
    };
    for (int column = 0; column < column_count; column += kLaneCount) {
      for (int row = 0; row < row_count; ++row) {
        V sums[kLaneCount];
        for (int first = 0; first < kLaneCount; first += kGroupSize) {
          DistanceSum<V, Metric> group[kGroupSize];
          const Real *row_address = rows_[row], *column_address = columns_[column + first];
          for (int i = 0; i < vector_count; ++i) {
            const IntervalBounds<V> row_bounds = load_bounds(row_address);
            IVTS_UNROLL
            for (int k = 0; k < kGroupSize; ++k) {
              group[k].add(metric, row_bounds - load_bounds(column_address + k * pitch));
            }
            row_address += 2 * kLaneCount, column_address += 2 * kLaneCount;
          }
          IVTS_UNROLL
          for (int k = 0; k < kGroupSize; ++k) sums[first + k] = group[k].get_total(metric);
        }
        transpose(sums);
        IVTS_UNROLL
        for (int k = 1; k < kLaneCount; ++k) sums[0] += sums[k];
        double* const totals = totals_[row] + column;
        for (int k = 0; k < kLaneCount; ++k) totals[k] += sums[0][k];
      }
    }
  }

  void store_distances(Range rows, Range columns) const {
    const int64_t row_stride = params_.row_stride, column_stride = params_.column_stride;
    for (int row = rows.begin; row < rows.end; ++row) {
      Real distances[kMaxBlockSize];
      const double* const totals = totals_[row - rows.begin];
      for (int i = 0; i < columns.size(); ++i) {
        distances[i] = compute_distance(Real(totals[i]), params_.metric_params.scale);
      }
      const int first_column = params_.is_symmetric ? max(columns.begin, row) : columns.begin;
      for (int column = first_column; column < columns.end; ++column) {
        const Real distance = distances[column - columns.begin];
        params_.output[row * row_stride + column * column_stride] = distance;
        if (params_.is_symmetric) {
          params_.output[column * row_stride + row * column_stride] = distance;
        }
      }
    }
  }

  const PairwiseParams<Real>& params_;
  const RowPartition row_partition_, column_partition_;
  const int vector_count_;
  AlignedBuffer2D<Real> rows_, columns_;  // alternating vectors of p and q
  AlignedBuffer2D<double> totals_;        // float64, so that long series lose no precision
};

template <class Real>
void run_pairwise(const PairwiseParams<Real>& params, int thread_count) {
  using Kernel = PairwiseKernel<Real>;
  const double term_count = double(params.row_count) * params.column_count * params.length;
  parallel_for(int64_t{Kernel::partition_series(params.row_count).band_count} *
                   Kernel::partition_series(params.column_count).band_count,
               limit_thread_count(term_count, thread_count), [&] { return Kernel(params); });
}

}  // namespace ivts::IVTS_ISA
