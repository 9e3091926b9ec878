// Images with `size`. A block computes the pixels of its output bins into shared memory, and a
// group of lanes averages each bin. A bin that exceeds shared memory is summed window by window.
#include "../common/dtypes.h"
#include "pixels.cuh"

namespace ivts::cuda {

struct PoolingGrid {
  FastBins rows, columns;
  FastDivisor height, width;  // the bins of a full region
  int lane_shift;             // 2^lane_shift lanes sum one bin
};

// Sums this lane's columns of the overlap between a bin and the window in shared memory.
template <class Real>
__device__ __forceinline__ Real sum_bin(const Real* pixels, int pitch, const Region& window,
                                        Range rows, Range columns, int lane, int lane_count) {
  const int first_row = max(rows.begin - window.top, 0);
  const int row_count = min(rows.end - window.top, window.row_count) - first_row;
  const int end_column = min(columns.end - window.left, window.column_count);
  Real total = 0;
  IVTS_ROLLED
  for (int column = max(columns.begin - window.left, 0) + lane; column < end_column;
       column += lane_count) {
    const Real* pixel = pixels + first_row * pitch + column;
    Real column_total = 0;
    IVTS_ROLLED
    for (int row = 0; row < row_count; row += 4, pixel += 4 * pitch) {
      IVTS_UNROLL
      for (int i = 0; i < 4; ++i) {
        if (i < row_count - row) column_total += pixel[i * pitch];
      }
    }
    total += column_total;
  }
  return total;
}

// plan.partition divides the output bins, and series.region is the current window of pixels.
template <class Real, class PixelOp, bool kIsGeneral>
__global__ void __launch_bounds__(kPixelThreads, kIsGeneral ? 2 : 4)
    pooled_kernel(const __grid_constant__ KernelParams<Real> params,
                  const __grid_constant__ Plan plan, const __grid_constant__ PixelGrid grid,
                  const __grid_constant__ PoolingGrid pooling, const OutputBuffer output) {
  const Region bins = plan.partition.get_region(blockIdx.x);
  const Range rows{pooling.rows.get_pixel_range(bins.top).begin,
                   pooling.rows.get_pixel_range(bins.top + bins.row_count - 1).end};
  const Range columns{pooling.columns.get_pixel_range(bins.left).begin,
                      pooling.columns.get_pixel_range(bins.left + bins.column_count - 1).end};
  StagedSeries<Real, PixelOp, false, kIsGeneral> series(params, plan, bins);
  Region& window = series.region;
  window.top = rows.begin, window.left = columns.begin;
  Real* const pixels = get_shared_array<Real>(plan.buffer_offset);
  const int lane_count = 1 << pooling.lane_shift, lane = threadIdx.x & (lane_count - 1);
  const int item_count = bins.image_count * pooling.height * pooling.width << pooling.lane_shift;

  double earlier_total = 0;  // with several windows, a thread has at most one bin
  IVTS_ROLLED
  for (bool is_last = false; !is_last;) {
    window.row_count = min(plan.window.row_count, rows.end - window.top);
    window.column_count = min(plan.window.column_count, columns.end - window.left);
    const bool ends_row = window.left + window.column_count == columns.end;
    is_last = ends_row && window.top + window.row_count == rows.end;
    series.load_region();
    __syncthreads();
    compute_pixels(series, grid, pixels);
    __syncthreads();

    IVTS_ROLLED
    for (int item = threadIdx.x; (item & -kWarpSize) < item_count; item += blockDim.x) {
      const auto [line, column] = unravel_index(item >> pooling.lane_shift, pooling.width);
      const auto [image, row] = unravel_index(line, pooling.height);
      const bool is_valid = item < item_count && row < bins.row_count && column < bins.column_count;
      Real total = 0, pixel_count = 1;
      if (is_valid) {
        const Range bin_rows = pooling.rows.get_pixel_range(bins.top + row);
        const Range bin_columns = pooling.columns.get_pixel_range(bins.left + column);
        total = sum_bin(pixels + image * grid.image_pitch, grid.pitch, window, bin_rows,
                        bin_columns, lane, lane_count);
        pixel_count = Real(bin_rows.size()) * Real(bin_columns.size());
      }
      IVTS_ROLLED
      for (int distance = lane_count / 2; distance > 0; distance /= 2) {
        total += __shfl_xor_sync(kFullWarpMask, total, distance);
      }
      if (!is_last) earlier_total += total;
      if (!is_last || !is_valid || lane > 0) continue;
      const Real mean = (total + Real(earlier_total)) / pixel_count;
      const int64_t index =
          ((bins.first_image + image) * params.height + bins.top + row) * params.width + bins.left +
          column;
      dispatch_dtype(output, [&](auto* data) {
        store_global(data + index, std::remove_pointer_t<decltype(data)>(mean));
      });
    }
    window.left = ends_row ? columns.begin : window.left + window.column_count;
    if (ends_row) window.top += window.row_count;
  }
}

// A region along one axis.
struct PooledSpan {
  int bin_count, pixel_count;
  bool is_complete;  // if not, its one bin needs several windows
};

inline PooledSpan plan_span(Bins bins, int max_pixel_count) {
  const auto count_pixels = [&](int64_t bin_count) {
    const int64_t product = bin_count * bins.pixel_count;
    const int overlap = product % bins.bin_count != 0;
    return min<int64_t>(ceil_div<int64_t>(product, bins.bin_count) + overlap, bins.pixel_count);
  };
  if (count_pixels(1) > max_pixel_count) return {1, max_pixel_count, false};
  const int64_t fitting_count = bins.pixel_count <= max_pixel_count
                                    ? bins.bin_count
                                    : (max_pixel_count - 1LL) * bins.bin_count / bins.pixel_count;
  const int bin_count = compute_balanced_length(
      bins.bin_count, int(std::clamp<int64_t>(fitting_count, 1, kPixelThreads)), 1);
  return {bin_count, int(count_pixels(bin_count)), true};
}

template <class Real, class PixelOp>
void launch_pooled_op(const KernelParams<Real>& params, OutputBuffer output,
                      StreamContext context) {
  const Bins row_bins{params.row_count, params.height};
  const Bins column_bins{params.column_count, params.width};
  const Plan plan =
      choose_plan<Real, PixelOp, false>(params, context, kMinRegionSide, [&](int side) {
        // Windows span several bins vertically, as adjacent regions recompute the rows that they
        // share.
        const int capacity = get_pixel_capacity<Real>(side);
        const int bin_height = round_up(params.row_count / params.height + 2, kStripSize);
        const int preferred_height = min(std::clamp(bin_height, 32, 88), params.row_count);
        const PooledSpan columns = plan_span(column_bins, min(side, capacity / preferred_height));
        const int max_height = capacity / columns.pixel_count / kStripSize * kStripSize;
        const PooledSpan rows = plan_span(row_bins, std::clamp(max_height, kStripSize, side));
        const Extent window{rows.pixel_count, columns.pixel_count};
        const int pixel_count = round_up(window.row_count, kStripSize) * window.column_count;
        const int work_count = max(pixel_count, rows.bin_count * columns.bin_count);
        return RegionRequest{{params.image_count(),
                              {params.height, params.width},
                              {rows.bin_count, columns.bin_count},
                              false},
                             window,
                             count_pixel_threads(window),
                             rows.is_complete && columns.is_complete ? capacity / work_count : 1,
                             window.row_count * window.column_count * int(sizeof(Real)),
                             0};
      });

  const Extent region = plan.partition.region, window = plan.window;
  const int bin_count = plan.partition.images_per_block * region.row_count * region.column_count;
  const int max_lane_count =
      min(min(kPixelThreads / bin_count, kWarpSize), params.column_count / params.width + 1);
  int lane_shift = 0;
  while (2 << lane_shift <= max_lane_count) ++lane_shift;
  const PoolingGrid pooling{{params.row_count, params.height},
                            {params.column_count, params.width},
                            region.row_count,
                            region.column_count,
                            lane_shift};
  dispatch_specialization(params, plan, [&](auto is_general) {
    launch_kernel(pooled_kernel<Real, PixelOp, is_general>, plan.get_launch_config(kPixelThreads),
                  context, params, plan,
                  PixelGrid(plan.partition.images_per_block, window, window.column_count), pooling,
                  output);
  });
}

template <class Real>
void launch_pooled(const KernelParams<Real>& params, OutputBuffer output, StreamContext context) {
  dispatch_pixel_op<Real>(params.output_kind, [&](auto pixel_op) {
    launch_pooled_op<Real, decltype(pixel_op)>(params, output, context);
  });
}

template void launch_pooled(const KernelParams<float>&, OutputBuffer, StreamContext);
template void launch_pooled(const KernelParams<double>&, OutputBuffer, StreamContext);

}  // namespace ivts::cuda
