// Thresholds from recurrence rates. A sample of the pairs brackets the quantile, one pass collects
// the squared distances in the bracket, and selection runs on those candidates. If the bracket
// misses, selection runs on all pairs, so the sample affects only the running time.
#pragma once

#include <mutex>

#include "../common/selection.h"
#include "distance/tiles.h"
#include "parallel.h"

namespace ivts::IVTS_ISA {

template <class Real>
class QuantileKernel {
  using V = Vector<Real>;
  using Counts = Vector<Bits<Real>>;
  using LaneStats = PartitionStats<V, Counts>;
  static constexpr int kLaneCount = kLanes<Real>;
  static constexpr int kAccumulatorCount = 4;  // independent accumulators hide latency
  static constexpr int64_t kMinPairsForSampling = 3000, kPairsPerSample = 24;
  static constexpr int64_t kMinCapacity = 1 << 17, kMaxCapacity = 1 << 24;

  struct Bracket {
    Real low, high;
  };
  // The counts of all valid squared distances, of those below the bracket, and of those inside.
  struct BracketCounts {
    int64_t valid_count, below_count, inside_count;
  };

 public:
  static bool is_long_series(const KernelParams<Real>& params) {
    return params.pair_count() > 8 * kMinCapacity;
  }

  // `thread_count` threads cooperate on each series.
  QuantileKernel(const KernelParams<Real>& params, Real* output, int thread_count)
      : params_(params),
        output_(output),
        thread_count_(thread_count),
        partition_(
            RowPartition::partition_for_threads(1, params.row_count, kStripHeight, thread_count)),
        capacity_(min(params.pair_count(),
                      std::clamp(params.pair_count() / 32, kMinCapacity, kMaxCapacity))),
        candidates_(1, capacity_ + kAccumulatorCount * kLaneCount),
        tiles_(make_tiles()) {}

  void operator()(int64_t image_index) {
    image_ = params_.get_image_index(image_index);
    const Real scale = tiles_.load_series(image_);
    output_[image_index] = compute_distance(
        select_quantile(params_.rate.at(image_.sample, image_.channel, image_.variable)), scale);
  }

 private:
  Real select_quantile(double rate) {
    if (params_.pair_count() >= kMinPairsForSampling) {
      const BracketCounts counts = collect_candidates(estimate_bracket(rate));
      const int64_t rank = compute_rank(rate, counts.valid_count) - counts.below_count;
      if (counts.inside_count <= capacity_ && rank >= 1 && rank <= counts.inside_count) {
        return select_candidate(rank, scan_candidates(counts.inside_count));
      }
    }
    if (params_.pair_count() <= capacity_) {
      const PartitionStats<Real> all_stats = scan_candidates(collect_all_pairs());
      return select_candidate(compute_rank(rate, all_stats.count), all_stats);
    }
    const PartitionStats<Real> all_stats = partition_all_pairs(INFINITY);
    return select_kth_smallest(compute_rank(rate, all_stats.count), all_stats,
                               [&](Real pivot) { return partition_all_pairs(pivot); });
  }

  Bracket estimate_bracket(double rate) {
    // A low-discrepancy sequence, in units of 2^-32.
    const int64_t vector_count =
        min(params_.pair_count() / kPairsPerSample, capacity_) / kLaneCount;
    uint32_t row_phase = 1u << 31, column_phase = 1u << 30;
    for (int64_t i = 0; i < vector_count;
         ++i, row_phase += 3242174889u, column_phase += 2447445414u) {
      const int row = int(uint64_t{row_phase} * params_.row_count >> 32);
      const int column = int(uint64_t{column_phase} * params_.column_count >> 32);
      store(candidates_[0] + i * kLaneCount,
            clamp_to_zero(tiles_.compute_diagonal_distances(row, column)));
    }
    const PartitionStats<Real> sample = scan_candidates(vector_count * kLaneCount);

    // In a smooth series the lanes of a vector are correlated, so a vector counts as one sample.
    const double margin = 2.2 * std::sqrt(rate * (1 - rate) / vector_count) + 0.5 / vector_count;
    const auto get_sample_quantile = [&](double fraction) {
      return select_candidate(compute_rank(fraction, sample.count), sample);
    };
    return {rate > margin ? get_sample_quantile(rate - margin) : 0,
            rate + margin < 1 ? get_sample_quantile(rate + margin) : Real(INFINITY)};
  }

  // Passes over the pairs

  DistanceTiles<Real> make_tiles() const {
    return {params_, partition_.band_height,
            params_.is_cross ? TileRegion::kFull : TileRegion::kAboveDiagonal};
  }

  // Calls callback(tiles, rows) on row ranges whose pair count fits in a 32-bit lane.
  template <class Callback>
  void for_each_band(Callback&& callback) const {
    const auto process_band = [&](const DistanceTiles<Real>& tiles, Range band) {
      const int max_row_count = INT32_MAX / params_.column_count;
      for (int64_t top = band.begin; top < band.end; top += max_row_count) {
        callback(tiles, Range{int(top), int(min<int64_t>(top + max_row_count, band.end))});
      }
    };
    if (thread_count_ == 1) return process_band(tiles_, {0, params_.row_count});
    parallel_for(partition_.band_count, thread_count_, [&] {
      DistanceTiles<Real> tiles = make_tiles();
      tiles.load_series(image_);
      return [&, tiles = std::move(tiles)](int64_t band) { process_band(tiles, partition_[band]); };
    });
  }

  static int64_t reduce_lanes(Counts counts) {
    return reduce<Bits<Real>>(counts, [](auto a, auto b) { return a + b; });
  }
  static PartitionStats<Real> reduce_lanes(const LaneStats& lanes) {
    return {reduce_lanes(lanes.count),
            reduce<Real>(lanes.max_within_pivot, [](auto a, auto b) { return max(a, b); }),
            reduce<Real>(lanes.min_above_pivot, [](auto a, auto b) { return min(a, b); })};
  }

  PartitionStats<Real> partition_all_pairs(Real pivot) const {
    PartitionStats<Real> all_stats;
    std::mutex mutex;
    for_each_band([&](const DistanceTiles<Real>& tiles, Range rows) {
      LaneStats band_stats;
      tiles.for_each_pair_chunk(rows, [&](auto for_each_vector) {
        LaneStats lanes;
        for_each_vector(
            [&](V squared_distance, int) { lanes.add(squared_distance, splat<V>(pivot)); });
        band_stats.merge(lanes);
      });
      const std::lock_guard<std::mutex> lock(mutex);
      all_stats.merge(reduce_lanes(band_stats));
    });
    return all_stats;
  }

  int64_t collect_all_pairs() {
    int64_t candidate_count = 0;
    tiles_.for_each_pair_chunk({0, params_.row_count}, [&](auto for_each_vector) {
      Real* end = candidates_[0] + candidate_count;
      for_each_vector([&](V squared_distances, int count) {
        store(end, squared_distances);
        end += count;
      });
      candidate_count = end - candidates_[0];
    });
    return candidate_count;
  }

  // Copies the squared distances in `bracket` to candidates_, up to capacity_.
  BracketCounts collect_candidates(const Bracket bracket) {
    std::atomic<int64_t> valid_count{0}, below_count{0}, inside_count{0};
    for_each_band([&](const DistanceTiles<Real>& tiles, Range rows) {
      constexpr int kFlushThreshold = 1024;  // candidates per flush of local_buffer
      const AlignedBuffer2D<Real> local_buffer(1, kFlushThreshold + tiles.get_max_chunk_size());
      int64_t buffered_count = 0;
      const auto flush_candidates = [&] {
        const int64_t first = inside_count.fetch_add(buffered_count);
        if (first + buffered_count <= capacity_) {
          std::copy_n(local_buffer[0], buffered_count, candidates_[0] + first);
        }
        buffered_count = 0;
      };
      Counts band_valid_counts{}, band_below_counts{};
      tiles.for_each_pair_chunk(rows, [&](auto for_each_vector) {
        const V low = splat<V>(bracket.low), high = splat<V>(bracket.high);
        Counts valid_counts = band_valid_counts, below_counts = band_below_counts;
        Real* end = local_buffer[0] + buffered_count;
        for_each_vector([&](V squared_distance, int) {
          valid_counts = squared_distance == squared_distance ? valid_counts + 1 : valid_counts;
          below_counts = squared_distance < low ? below_counts + 1 : below_counts;
          end += compress_store<Real>(end, squared_distance, low, high);
        });
        band_valid_counts = valid_counts, band_below_counts = below_counts,
        buffered_count = end - local_buffer[0];
        if (buffered_count >= kFlushThreshold) flush_candidates();
      });
      flush_candidates();
      valid_count += reduce_lanes(band_valid_counts);
      below_count += reduce_lanes(band_below_counts);
    });
    return {valid_count, below_count, inside_count};
  }

  // Passes over the candidates

  PartitionStats<Real> scan_candidates(int64_t count) {
    for (int accumulator_index = 0; accumulator_index < kAccumulatorCount; ++accumulator_index) {
      store(candidates_[0] + count + accumulator_index * kLaneCount, splat<V>(Real(NAN)));
    }
    candidate_count_ = count;
    return partition_candidates(INFINITY);
  }

  Real select_candidate(int64_t rank, const PartitionStats<Real>& all_stats) const {
    return select_kth_smallest(rank, all_stats,
                               [&](Real pivot) { return partition_candidates(pivot); });
  }

  PartitionStats<Real> partition_candidates(Real pivot) const {
    LaneStats accumulators[kAccumulatorCount];
    const Real* candidates = candidates_[0];
    for (int64_t i = 0; i < candidate_count_; i += kAccumulatorCount * kLaneCount) {
      IVTS_UNROLL
      for (int accumulator_index = 0; accumulator_index < kAccumulatorCount; ++accumulator_index) {
        accumulators[accumulator_index].add(load(candidates + i + accumulator_index * kLaneCount),
                                            splat<V>(pivot));
      }
    }
    IVTS_UNROLL
    for (int accumulator_index = 1; accumulator_index < kAccumulatorCount; ++accumulator_index) {
      accumulators[0].merge(accumulators[accumulator_index]);
    }
    return reduce_lanes(accumulators[0]);
  }

  const KernelParams<Real>& params_;
  Real* const output_;
  const int thread_count_;
  const RowPartition partition_;
  const int64_t capacity_;
  AlignedBuffer2D<Real> candidates_;
  DistanceTiles<Real> tiles_;
  int64_t candidate_count_ = 0;
  ImageIndex image_{};
};

template <class Real>
void run_quantile(const KernelParams<Real>& params, Real* output, int thread_count) {
  const bool is_cooperative =
      QuantileKernel<Real>::is_long_series(params) && params.image_count() < 4 * thread_count;
  parallel_for(params.image_count(), is_cooperative ? 1 : thread_count, [&] {
    return QuantileKernel<Real>(params, output, is_cooperative ? thread_count : 1);
  });
}

}  // namespace ivts::IVTS_ISA
