// The forward pass of smooth and distance images, and of all pooled images.
#pragma once

#include <vector>

#include "../../common/dtypes.h"
#include "../simd/row_writer.h"
#include "../task.h"
#include "inner_loops.h"

namespace ivts::IVTS_ISA {

constexpr int kPooledBandHeight = 16;  // constant, so that sums do not depend on thread_count

template <class Real, class PixelOp>
class DenseForwardKernel {
  static constexpr ScalarType kRealDtype =
      sizeof(Real) == 4 ? ScalarType::kFloat32 : ScalarType::kFloat64;

  static constexpr bool kIsDistance = std::is_same_v<PixelOp, DistancePixelOp<Real>>;

  struct SquareRoot {
    IVTS_INLINE Vector<Real> operator()(Vector<Real> value) const {
      return Math<Vector<Real>>::sqrt(value);
    }
  };

 public:
  DenseForwardKernel(const KernelParams<Real>& params, OutputBuffer output, bool is_non_temporal,
                     RowPartition partition)
      : params_(params),
        output_(output),
        task_(params, partition),
        is_direct_(!params.is_pooled && output.dtype == kRealDtype),
        uses_symmetry_(is_direct_ && partition.band_count == 1 &&
                       should_use_symmetry(params, is_non_temporal)),
        uses_row_writer_(kIsDistance && is_direct_ && !uses_symmetry_),
        tiles_(params, get_source_rows(partition[0]).size(),
               uses_symmetry_ ? TileRegion::kFromDiagonalBlock : TileRegion::kFull),
        writer_(is_non_temporal),
        staging_(is_direct_ ? 0 : kStripHeight, params.column_count, 0),
        bin_sums_(params.is_pooled ? task_.channel_count() * kPooledBandHeight : 0,
                  params.column_count, 0) {
    for (int bin = 0; params.is_pooled && bin < params.width; ++bin) {
      column_bins_.push_back(Bins{params.column_count, params.width}.get_pixel_range(bin));
    }
  }

  void operator()(int64_t task_index) {
    task_.start(task_index, tiles_);
    if constexpr (kIsDistance) {
      if (uses_row_writer_) return write_distance_rows();
    }
    compute_band();
    for (int channel = 0; uses_symmetry_ && channel < task_.channel_count(); ++channel) {
      mirror_upper_triangle(static_cast<Real*>(output_.data) + task_.get_output_offset(channel, 0),
                            params_.column_count);
    }
    if (params_.is_pooled) average_columns();
  }

 private:
  // Mirroring a pixel costs about as much as computing a distance without lags, and requires the
  // image to be in cache.
  static bool should_use_symmetry(const KernelParams<Real>& params, bool is_non_temporal) {
    const bool is_memory_bound =
        params.output_kind == OutputKind::kDistance && (params.dimension == 1 || is_non_temporal);
    return !is_memory_bound && !params.is_cross && params.row_count > kDiagonalBlockSize;
  }
  Range get_source_rows(Range band) const {
    const Bins bins{params_.row_count, params_.height};
    return {bins.get_pixel_range(band.begin).begin, bins.get_pixel_range(band.end - 1).end};
  }

  void write_distance_rows() {
    const int column_count = params_.column_count;
    // Fused channels share a kernel matrix, so their distances are equal.
    const Real scale = task_.get_pixel_ops(0)->scale;
    for (int channel = 0; channel < task_.channel_count(); ++channel) {
      writer_.seek(static_cast<Real*>(output_.data) +
                   task_.get_output_offset(channel, task_.band().begin));
      tiles_.for_each_strip(task_.band(), [=](const RowStrip& strip, auto get_distances) {
        const auto squared_distances = get_distances(0);
        IVTS_UNROLL
        for (int r = 0; r < kStripHeight; ++r) {
          if (r == strip.count) break;
          writer_.write_row(column_count, [=](int k) { return scale * squared_distances(r, k); });
        }
      });
    }
  }

  void compute_band() {
    const int variable_count = params_.joint_variable_count(), column_count = params_.column_count,
              channel_count = task_.channel_count();
    const bool is_direct = is_direct_, uses_symmetry = uses_symmetry_;
    const Range band = params_.is_pooled ? get_source_rows(task_.band()) : task_.band();
    tiles_.for_each_strip(band, [=](const RowStrip& strip, auto get_distances) {
      for (int channel = 0; channel < channel_count; ++channel) {
        Real* strip_output = is_direct ? static_cast<Real*>(output_.data) +
                                             task_.get_output_offset(channel, strip.rows[0])
                                       : nullptr;

        Real* rows[kStripHeight];
        for (int r = 0; r < kStripHeight; ++r) {
          rows[r] = is_direct ? strip_output + int64_t{strip.rows[r] - strip.rows[0]} * column_count
                              : staging_[r];
        }
        if (is_direct) prefetch_next_strip(rows, column_count);
        const int first_column = uses_symmetry ? strip.get_diagonal_block_column() : 0;
        compute_strip_pixels<Real>(task_.get_pixel_ops(channel), variable_count, first_column,
                                   column_count, get_distances, rows);

        if (!is_direct) {
          params_.is_pooled ? add_to_bins(channel, strip) : store_converted_strip(channel, strip);
        }
      }
    });
  }

  __attribute__((noinline)) void store_converted_strip(int channel, const RowStrip& strip) const {
    dispatch_dtype(output_, [&](auto* output) {
      for (int r = 0; r < strip.count; ++r) {
        const Real* __restrict source = staging_[r];
        auto* __restrict destination = output + task_.get_output_offset(channel, strip.rows[r]);
        for (int k = 0, column_count = params_.column_count; k < column_count; ++k) {
          store_converted(destination + k, source[k]);
        }
      }
    });
  }

  Real* get_bin_sums(int channel, int bin) const {
    return bin_sums_[channel * kPooledBandHeight + bin - task_.band().begin];
  }

  __attribute__((noinline)) void add_to_bins(int channel, const RowStrip& strip) const {
    for (int r = 0; r < strip.count; ++r) {
      const Range bins = Bins{params_.row_count, params_.height}.get_bin_range(strip.rows[r]);
      for (int bin = max(bins.begin, task_.band().begin); bin < min(bins.end, task_.band().end);
           ++bin) {
        Real* sums = get_bin_sums(channel, bin);
        const Real* row = staging_[r];
        for (int k = 0; k < params_.column_count; k += kLanes<Real>) {
          store(sums + k, load(sums + k) + load(row + k));
        }
      }
    }
  }

  void average_columns() const {
    dispatch_dtype(output_, [&](auto* output) {
      for (int channel = 0; channel < task_.channel_count(); ++channel) {
        for (int bin = task_.band().begin; bin < task_.band().end; ++bin) {
          Real* sums = get_bin_sums(channel, bin);
          const double row_count =
              Bins{params_.row_count, params_.height}.get_pixel_range(bin).size();
          auto* destination = output + task_.get_output_offset(channel, bin);
          for (const Range column_range : column_bins_) {
            double total = 0;
            for (int k = column_range.begin; k < column_range.end; ++k) total += sums[k];
            store_converted(destination++, Real(total / (row_count * column_range.size())));
          }
          std::fill_n(sums, bin_sums_.pitch(), Real(0));
        }
      }
    });
  }

  const KernelParams<Real>& params_;
  const OutputBuffer output_;
  ForwardTask<Real, PixelOp> task_;
  const bool is_direct_, uses_symmetry_, uses_row_writer_;
  DistanceTiles<Real> tiles_;
  AlignedRowWriter<Real, SquareRoot> writer_;
  AlignedBuffer2D<Real> staging_, bin_sums_;
  std::vector<Range> column_bins_;
};

template <class Real>
void run_dense_forward(const KernelParams<Real>& params, OutputBuffer output, bool is_non_temporal,
                       int thread_count) {
  const int64_t series_count = params.image_count() / count_fused_channels(params);
  const RowPartition partition =
      params.is_pooled ? RowPartition(params.height, kPooledBandHeight)
                       : RowPartition::partition_for_threads(series_count, params.row_count,
                                                             kStripHeight, thread_count);
  dispatch_pixel_op<Real>(params.output_kind, [&](auto pixel_op) {
    parallel_for(series_count * partition.band_count, thread_count, [&] {
      return DenseForwardKernel<Real, decltype(pixel_op)>(params, output, is_non_temporal,
                                                          partition);
    });
  });
}

}  // namespace ivts::IVTS_ISA
