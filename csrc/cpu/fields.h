// Gramian angular and Markov transition fields. ivts_gpu/imaging/fields.py has their pure-torch
// fallbacks.
#pragma once

#include <algorithm>
#include <vector>

#include "parallel.h"
#include "params.h"
#include "simd/aligned_buffer.h"
#include "simd/row_writer.h"

namespace ivts::IVTS_ISA {

template <class Real>
class FieldKernel {
 public:
  // The rows of `partition` are those of a series' two images.
  FieldKernel(const FieldParams<Real>& params, bool is_non_temporal, RowPartition partition)
      : params_(params),
        partition_(partition),
        state_count_(params.kind == FieldKind::kMarkov ? params.edge_count + 2 : 0),
        values_(2, params.length),
        table_(max(state_count_, 2), params.length, 0),
        edges_(params.edge_count),
        states_(state_count_ ? params.length : 0),
        counts_(state_count_ * state_count_),
        writer_(is_non_temporal) {}

  void operator()(int64_t task_index) {
    const int64_t series_index = task_index / partition_.band_count;
    if (series_index != series_index_) load_series(series_index_ = series_index);
    const Range band = partition_[task_index];
    const int length = params_.length;
    writer_.seek(params_.output + (2 * series_index * length + band.begin) * length);
    for (int bound = 0; bound < 2; ++bound) {
      const Range rows{max(band.begin - bound * length, 0), min(band.end - bound * length, length)};
      if (rows.size() <= 0) continue;
      state_count_ ? write_markov_rows(values_[bound], rows)
                   : write_angular_rows(values_[bound], rows);
    }
  }

 private:
  // Fills values_, with NaN for both bounds of a missing interval, and edges_.
  void load_series(int64_t series_index) {
    const Real* const series = params_.x + 2 * series_index * params_.length;
    valid_values_.clear();
    for (int64_t time = 0; time < params_.length; ++time) {
      const Real* const bounds = series + 2 * time;
      const bool is_valid = std::isfinite(bounds[0]) && std::isfinite(bounds[1]);
      for (int bound = 0; bound < 2; ++bound) {
        values_[bound][time] = is_valid ? bounds[bound] : Real(NAN);
        if (is_valid) valid_values_.push_back(bounds[bound]);
      }
    }
    if (params_.edges) {
      std::copy_n(params_.edges + series_index * edges_.size(), edges_.size(), edges_.begin());
    } else if (!valid_values_.empty()) {
      state_count_ ? compute_quantile_edges() : compute_value_range();
    }
  }

  void compute_value_range() {
    Real low = INFINITY, high = -INFINITY;
    for (const Real value : valid_values_) low = min(value, low), high = max(value, high);
    edges_[0] = low, edges_[1] = high;
  }

  void compute_quantile_edges() {
    std::sort(valid_values_.begin(), valid_values_.end());
    const size_t max_rank = valid_values_.size() / 2 - 1, bin_count = edges_.size() + 1;
    for (size_t i = 1; i < bin_count; ++i) {
      edges_[i - 1] = valid_values_[2 * (max_rank * i / bin_count) + 1];
    }
  }

  __attribute__((noinline)) void write_angular_rows(const Real* __restrict values, Range rows) {
    const int length = params_.length;
    Real* __restrict cosines = table_[0], * __restrict sines = table_[1];
    const Real low = edges_[0], high = edges_[1];
    const Real radius = high <= low ? 1 : (high - low) / 2, offset = high <= low ? 2 : 0;
    for (int time = 0; time < length; ++time) {
      const Real value = min(high, max(low, values[time]));  // keeps NaN
      const Real above = (value - low) / radius, below = offset + (high - value) / radius;
      cosines[time] = above - 1, sines[time] = std::sqrt(above * below);
    }
    const bool is_summation = params_.kind == FieldKind::kSummation;
    const Real *first = table_[!is_summation], *second = table_[is_summation];
    for (int row = rows.begin; row < rows.end; ++row) {
      writer_.write_row(length, [=, a = first[row], b = second[row]](int64_t column) {
        return a * load(cosines + column) - b * load(sines + column);
      });
    }
  }

  // The states are the bins, and a last one for missing steps. table_ gets each state's row.
  __attribute__((noinline)) void write_markov_rows(const Real* values, Range rows) {
    const int length = params_.length, missing_state = state_count_ - 1;
    for (int time = 0; time < length; ++time) {
      int state = 0;
      for (const Real edge : edges_) state += edge < values[time];
      states_[time] = std::isnan(values[time]) ? missing_state : state;
    }
    std::fill(counts_.begin(), counts_.end(), Real(0));
    for (int time = 1; time < length; ++time) {
      ++counts_[states_[time - 1] * state_count_ + states_[time]];
    }
    for (int state = 0; state < state_count_; ++state) {
      Real* const fractions = &counts_[state * state_count_];
      Real total = state == missing_state ? NAN : 0;
      for (int next = 0; next < missing_state; ++next) total += fractions[next];
      for (int next = 0; next < missing_state; ++next) fractions[next] /= max(Real(1), total);
      fractions[missing_state] = NAN;
      Real* const row = table_[state];
      for (int time = 0; time < length; ++time) row[time] = fractions[states_[time]];
    }
    for (int row = rows.begin; row < rows.end; ++row) {
      const Real* const source = table_[states_[row]];
      writer_.write_row(length, [=](int64_t column) { return load(source + column); });
    }
  }

  const FieldParams<Real>& params_;
  const RowPartition partition_;
  const int state_count_;  // 0 for an angular field
  AlignedBuffer2D<Real> values_, table_;
  std::vector<Real> valid_values_, edges_;
  std::vector<int> states_;
  std::vector<Real> counts_;  // of the transitions, (state_count_, state_count_)
  AlignedRowWriter<Real> writer_;
  int64_t series_index_ = -1;  // of values_ and edges_
};

template <class Real>
void run_field(const FieldParams<Real>& params, bool is_non_temporal, int thread_count) {
  thread_count = limit_thread_count(double(params.pixel_count()), thread_count);
  const auto partition =
      RowPartition::partition_for_threads(params.series_count, 2 * params.length, 1, thread_count);
  parallel_for(params.series_count * partition.band_count, thread_count,
               [&] { return FieldKernel<Real>(params, is_non_temporal, partition); });
}

}  // namespace ivts::IVTS_ISA
