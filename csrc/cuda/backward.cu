// The backward pass. One thread recomputes one image row, 32 columns at a time. Its warp first
// gathers those pixels' gradients into a tile in shared memory, with coalesced loads.
#include "../common/gradient.h"
#include "staging.cuh"

namespace ivts::cuda {

constexpr int kMaxBackwardThreads = 160;

template <class Real>
struct alignas(16) WarpBuffer {
  Real grad_pixels[kWarpSize][kWarpSize + 1];  // [column][lane], padded against bank conflicts
  const Real* rows[kWarpSize];                 // each lane's row of grad_output
};

struct BackwardGrid {
  FastDivisor row_count;  // of a full region
  FastBins row_bins, column_bins;
};

// Sets or adds to the lane's column of the tile. Columns from column_count on repeat the last one.
template <class Real>
__device__ __forceinline__ void gather_grad_pixels(const GradOutput<Real>& source, int row,
                                                   int left, int column_count, bool is_first,
                                                   WarpBuffer<Real>& buffer) {
  const int lane = threadIdx.x % kWarpSize;
  const Real* const first = source.data + row * source.row_stride + left * source.column_stride;
  const auto gather = [&](auto&& get_address, auto&& get_destination) {
    Real values[kWarpSize];  // all loads are issued before the first is needed
    IVTS_UNROLL
    for (int i = 0; i < kWarpSize; ++i) values[i] = __ldg(get_address(i));
    IVTS_UNROLL
    for (int i = 0; i < kWarpSize; ++i) {
      get_destination(i) = is_first ? values[i] : get_destination(i) + values[i];
    }
  };

  if (source.column_stride != 1 && source.column_stride <= INT32_MAX / kWarpSize) {
    const int stride = int(source.column_stride), last_offset = (column_count - 1) * stride;
    return gather([&](int i) { return first + min(i * stride, last_offset); },
                  [&](int i) -> Real& { return buffer.grad_pixels[i][lane]; });
  }
  // The lanes load one row at a time, which is coalesced at stride 1, and the tile transposes it.
  const int64_t lane_offset = min(lane, column_count - 1) * source.column_stride;
  buffer.rows[lane] = first;
  __syncwarp();
  gather([&](int i) { return buffer.rows[i] + lane_offset; },
         [&](int i) -> Real& { return buffer.grad_pixels[lane][i]; });
  __syncwarp();
}

// Adds each bin's gradient, divided by its area, to the pixels that it averages.
template <class Real>
__device__ __forceinline__ void add_pooled_grad_pixels(const GradOutput<Real>& source,
                                                       const FastBins& row_bins,
                                                       const FastBins& column_bins, int row,
                                                       int left, int column_count,
                                                       WarpBuffer<Real>& buffer) {
  const auto divide = [](Real value, Range range) {
    return Math<Real>::divide(value, Real(range.size()));
  };
  const Range bins = row_bins.get_bin_range(row);
  const int first_bin = column_bins.get_bin_range(left).begin;
  const int end_bin = column_bins.get_bin_range(left + column_count - 1).end;
  // Unless `size` enlarges the image, a row is in at most two bins.
  IVTS_ROLLED
  for (int bin = bins.begin; bin < bins.end; bin += 2) {
    const int next_bin = min(bin + 1, bins.end - 1);
    const Real weight = divide(1, row_bins.get_pixel_range(bin));
    const Real next_weight = divide(1, row_bins.get_pixel_range(next_bin));
    IVTS_ROLLED
    for (int column_bin = first_bin; column_bin < end_bin; ++column_bin) {
      Real value = weight * source.at(bin, column_bin);
      if (next_bin > bin) value = fma(next_weight, source.at(next_bin, column_bin), value);
      const Range columns = column_bins.get_pixel_range(column_bin);
      value = divide(value, columns);
      IVTS_ROLLED
      for (int i = max(columns.begin - left, 0); i < min(columns.end - left, column_count); ++i) {
        buffer.grad_pixels[i][threadIdx.x % kWarpSize] += value;
      }
    }
  }
}

// The `Row` of add_strip_gradients. Columns are relative to the tile.
template <class Real, bool kIsGeneral>
struct ThreadRow {
  const StagedSeries<Real, SmoothPixelOp<Real>, false, kIsGeneral>& series;
  const WarpBuffer<Real>& buffer;
  RowSums<Real> sums;
  int image, row, tile_left;

  __device__ __forceinline__ auto get_differences(int variable_index, int column, int lag) const {
    return series.template get_differences<kColumns>(image, variable_index, row, tile_left + column,
                                                     lag);
  }
  __device__ __forceinline__ Real get_grad_pixel(int column) const {
    if (series.is_in_theiler_window(row, tile_left + column)) return 0;
    return buffer.grad_pixels[column][threadIdx.x % kWarpSize];
  }
  __device__ __forceinline__ ThresholdParams<Real> get_threshold_params(int variable_index) const {
    return series.get_op(image, variable_index).params;
  }
  __device__ __forceinline__ void add(int variable_index, int component, Real value) const {
    accumulate_global(sums.get_address(variable_index, component, 0), value);
  }
};

template <class Real, class GradientOp, bool kIsGeneral>
__global__ void __launch_bounds__(kMaxBackwardThreads, sizeof(Real) == 8 ? 2
                                                       : kIsGeneral      ? 3
                                                                         : 4)
    backward_kernel(const __grid_constant__ KernelParams<Real> params,
                    const __grid_constant__ Plan plan, const __grid_constant__ BackwardGrid grid,
                    const __grid_constant__ BackwardParams<Real> backward) {
  const Region region = plan.partition.get_region(blockIdx.x);
  StagedSeries<Real, SmoothPixelOp<Real>, false, kIsGeneral> series(params, plan, region);
  auto& buffer = get_shared_array<WarpBuffer<Real>>(plan.buffer_offset)[threadIdx.x / kWarpSize];

  // Threads without a row still load gradients for their warp.
  Position position = unravel_index(threadIdx.x, grid.row_count);
  const bool is_active = position.row < region.image_count && position.column < region.row_count;
  if (!is_active) position = {0, 0};
  const ImageParams<Real>& image = series.get_image(position.row);
  const int row = region.top + position.column;
  const int split = region.left / plan.partition.region.column_count;
  ThreadRow<Real, kIsGeneral> thread_row{
      series,       buffer,          RowSums<Real>::create(params, backward, image.index, split),
      position.row, position.column, 0};
  thread_row.sums.data += row;
  const auto grad_output = GradOutput<Real>::create(backward, image.index);

  IVTS_ROLLED
  for (int offset = 0; offset < region.column_count; offset += kWarpSize) {
    if (offset == 0 || (thread_row.tile_left += kWarpSize) >= plan.window.column_count) {
      if (offset > 0) __syncthreads();
      series.region.left = region.left + offset;
      thread_row.tile_left = 0;
      series.load_region();
      __syncthreads();
    }

    const int left = region.left + offset;
    const int column_count = min(region.column_count - offset, kWarpSize);
    if (params.is_pooled) {
      IVTS_UNROLL
      for (int i = 0; i < kWarpSize; ++i) buffer.grad_pixels[i][threadIdx.x % kWarpSize] = 0;
      IVTS_ROLLED
      for (int is_transposed = 0; is_transposed <= !params.is_cross; ++is_transposed) {
        add_pooled_grad_pixels(is_transposed ? grad_output.transpose() : grad_output,
                               is_transposed ? grid.column_bins : grid.row_bins,
                               is_transposed ? grid.row_bins : grid.column_bins, row, left,
                               column_count, buffer);
      }
    } else {
      gather_grad_pixels(grad_output, row, left, column_count, true, buffer);
      if (!params.is_cross) {
        gather_grad_pixels(grad_output.transpose(), row, left, column_count, false, buffer);
      }
    }

    if (!is_active) continue;
    const MetricParams<Real> metric_params = image.metric;
    metric_params.dispatch_metric([&](auto metric) {
      IVTS_ROLLED
      for (int column = 0; column < column_count; column += kStripSize) {
        add_strip_gradients<Real, GradientOp, kIsGeneral>(
            params, metric_params, metric, backward.has_parameter_gradients, thread_row, column);
      }
    });
  }
}

template <class Real>
void launch_backward(const KernelParams<Real>& params, const BackwardParams<Real>& backward,
                     StreamContext context) {
  const int split_width = round_up(ceil_div(params.column_count, backward.split_count), kWarpSize);
  const auto count_threads = [](const Partition& partition) {
    return round_up(partition.images_per_block * partition.region.row_count, kWarpSize);
  };
  const auto make_request = [&](int side) {
    const int max_height =
        min(side / 2, params.row_count > kMaxBackwardThreads ? 128 : kMaxBackwardThreads);
    const Extent region{compute_balanced_length(params.row_count, max_height, kWarpSize),
                        min(split_width, params.column_count)};
    Partition partition(params.image_count(), {params.row_count, params.column_count}, region,
                        false);
    const int max_image_count = partition.region_count > 1 ? 1 : max(128 / region.row_count, 1);
    const int warp_count = ceil_div(max_image_count * region.row_count, kWarpSize);
    return RegionRequest{partition,
                         {region.row_count, min(region.column_count, side)},
                         region.row_count,
                         max_image_count,
                         0,
                         warp_count * int(sizeof(WarpBuffer<Real>))};
  };
  const Plan plan =
      choose_plan<Real, SmoothPixelOp<Real>, false>(params, context, 128, make_request);
  const BackwardGrid grid{plan.partition.region.row_count,
                          {params.row_count, params.height},
                          {params.column_count, params.width}};
  dispatch_gradient_op(params.output_kind, [&](auto gradient_op) {
    using GradientOp = decltype(gradient_op);
    dispatch_specialization(params, plan, [&](auto is_general) {
      launch_kernel(backward_kernel<Real, GradientOp, is_general>,
                    plan.get_launch_config(count_threads(plan.partition)), context, params, plan,
                    grid, backward);
    });
  });
}

template void launch_backward(const KernelParams<float>&, const BackwardParams<float>&,
                              StreamContext);
template void launch_backward(const KernelParams<double>&, const BackwardParams<double>&,
                              StreamContext);

}  // namespace ivts::cuda
