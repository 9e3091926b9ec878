// The backward pass, with one image row in each vector lane.
#pragma once

#include <vector>

#include "../common/gradient.h"
#include "distance/soa_series.h"
#include "parallel.h"

namespace ivts::IVTS_ISA {

template <class Real, class GradientOp>
class BackwardKernel {
  using V = Vector<Real>;
  static constexpr int kLaneCount = kLanes<Real>;

  // Computes a strip's differences on access, as they would not fit in registers.
  struct Differences {
    IntervalBounds<V> row_bounds;
    SoaView<Real> columns;
    int last_index;

    IntervalBounds<V> operator[](int index) const {
      return row_bounds - splat_bounds<V>(columns.get_bounds(0, min(index, last_index)));
    }
  };

  // The `Row` of add_strip_gradients, for the kStep rows from `top`.
  struct LaneRows {
    SoaView<Real> rows, columns;
    const Real* grad_pixels;
    const ThresholdParams<Real>* threshold_params;
    RowSums<Real> sums;
    int top, column_count, time_delay;

    Differences get_differences(int variable_index, int column, int lag) const {
      return {rows.load_bounds(variable_index, top + lag * time_delay),
              columns.slice(variable_index, column + lag * time_delay), column_count - 1 - column};
    }
    V get_grad_pixel(int column) const {
      return column < column_count ? load(grad_pixels + int64_t{column} * kLaneCount) : V{};
    }
    ThresholdParams<Real> get_threshold_params(int variable_index) const {
      return threshold_params[variable_index];
    }
    void add(int variable_index, int component, V value) const {
      Real* address = sums.get_address(variable_index, component, top);
      store(address, load(address) + value);
    }
  };

 public:
  BackwardKernel(const KernelParams<Real>& params, const BackwardParams<Real>& backward,
                 RowPartition partition)
      : params_(params),
        backward_(backward),
        partition_(partition),
        series_(params),
        threshold_params_(params.joint_variable_count()),
        grad_pixels_(1, round_up<int64_t>(params.column_count, kLaneCount) * kLaneCount) {}

  void operator()(int64_t task_index) {
    const ImageIndex image = params_.get_image_index(task_index / partition_.band_count);
    const Real scale = series_.load_series(image);
    for (int i = 0; i < params_.joint_variable_count(); ++i) {
      threshold_params_[i] = ThresholdParams<Real>::create(params_, scale, image, i);
    }
    const auto grad_output = GradOutput<Real>::create(backward_, image);
    const auto sums = RowSums<Real>::create(params_, backward_, image, 0);
    const Bins row_bins{params_.row_count, params_.height};
    const Bins column_bins{params_.column_count, params_.width};

    const Range band = partition_[task_index];
    for (int top = band.begin; top < band.end; top += kLaneCount) {
      throw_if_cancelled(params_);
      std::fill_n(grad_pixels_[0], grad_pixels_.pitch(), Real(0));
      add_grad_pixels(grad_output, row_bins, column_bins, top);
      if (!params_.is_cross) add_grad_pixels(grad_output.transpose(), column_bins, row_bins, top);
      if (params_.theiler_window) clear_theiler_window(top);
      const LaneRows rows{series_.row_view(),
                          series_.column_view(),
                          grad_pixels_[0],
                          threshold_params_.data(),
                          sums,
                          top,
                          params_.column_count,
                          params_.time_delay};
      series_.metric_params().dispatch_metric([&](auto metric) {
        params_.dimension > 1 ? add_gradients<true>(metric, rows)
                              : add_gradients<false>(metric, rows);
      });
    }
  }

 private:
  template <bool kHasLags, class Metric>
  __attribute__((flatten, noinline)) void add_gradients(const Metric metric,
                                                        const LaneRows rows) const {
    const MetricParams<Real> metric_params = series_.metric_params();
    for (int column = 0; column < rows.column_count; column += kStripSize) {
      add_strip_gradients<V, GradientOp, kHasLags>(params_, metric_params, metric,
                                                   backward_.has_parameter_gradients, rows, column);
    }
  }

  void clear_theiler_window(int top) const {
    for (int lane = 0; lane < kLaneCount; ++lane) {
      const Range columns = params_.get_theiler_columns(top + lane);
      for (int64_t k = columns.begin; k < columns.end; ++k)
        grad_pixels_[0][k * kLaneCount + lane] = 0;
    }
  }

  // Adds the pixel gradients of the rows from `top` to grad_pixels_, one vector for each column.
  void add_grad_pixels(const GradOutput<Real>& source, Bins row_bins, Bins column_bins,
                       int top) const {
    const int row_count = min(kLaneCount, params_.row_count - top),
              column_count = params_.column_count;
    const auto add = [sums = grad_pixels_[0]](int64_t column, V value) {
      store(sums + column * kLaneCount, load(sums + column * kLaneCount) + value);
    };
    const auto gather = [&](auto&& get_value) {
      V values{};
      for (int lane = 0; lane < row_count; ++lane) values[lane] = get_value(top + lane);
      return values;
    };
    const Real* corner = params_.is_pooled ? nullptr : source.data + top * source.row_stride;

    if (params_.is_pooled) {
      for (int column_bin = 0; column_bin < column_bins.bin_count; ++column_bin) {
        const Range columns = column_bins.get_pixel_range(column_bin);
        const V values = gather([&](int row) {
          Real total = 0;
          const Range bins = row_bins.get_bin_range(row);
          for (int bin = bins.begin; bin < bins.end; ++bin) {
            total += source.at(bin, column_bin) / Real(row_bins.get_pixel_range(bin).size());
          }
          return total / Real(columns.size());
        });
        for (int k = columns.begin; k < columns.end; ++k) add(k, values);
      }
    } else if (source.row_stride == 0) {
      for (int k = 0; k < column_count; ++k) add(k, splat<V>(source.at(0, k)));
    } else if (source.row_stride == 1) {
      for (int k = 0; k < column_count; ++k) {
        add(k, load_masked(corner + k * source.column_stride, row_count));
      }
    } else if (source.column_stride == 1) {
      for (int k = 0; k < column_count; k += kLaneCount) {
        V block[kLaneCount];
        IVTS_UNROLL
        for (int r = 0; r < kLaneCount; ++r) {
          block[r] =
              load_masked(corner + min(r, row_count - 1) * source.row_stride + k, column_count - k);
        }
        transpose(block);
        IVTS_UNROLL
        for (int i = 0; i < kLaneCount; ++i) add(k + i, block[i]);
      }
    } else {
      for (int k = 0; k < column_count; ++k) {
        add(k, gather([&](int row) { return source.at(row, k); }));
      }
    }
  }

  const KernelParams<Real>& params_;
  const BackwardParams<Real>& backward_;
  const RowPartition partition_;
  SoaSeries<Real> series_;
  std::vector<ThresholdParams<Real>> threshold_params_;
  AlignedBuffer2D<Real> grad_pixels_;
};

template <class Real>
void run_backward(const KernelParams<Real>& params, const BackwardParams<Real>& backward,
                  int thread_count) {
  const RowPartition partition = RowPartition::partition_for_threads(
      params.image_count(), params.row_count, kMaxLaneCount, thread_count);
  dispatch_gradient_op(params.output_kind, [&](auto gradient_op) {
    parallel_for(params.image_count() * partition.band_count, thread_count, [&] {
      return BackwardKernel<Real, decltype(gradient_op)>(params, backward, partition);
    });
  });
}

}  // namespace ivts::IVTS_ISA
