// Distance and smooth images at full size. A region is computed into shared memory with the
// alignment that it has in the output, so that stores are 16 bytes wide for any image width.
#include "../common/dtypes.h"
#include "pixels.cuh"
#include "store.cuh"

namespace ivts::cuda {

// A pixel's indices in shared memory and in the output are congruent modulo this.
constexpr int kAlignment = kVectorSize<Float16>;

template <class Real, class Output>
struct PixelSource {
  const Real* pixels;

  __device__ __forceinline__ Output load_item(int index) const { return Output(pixels[index]); }
  __device__ __forceinline__ uint4 load_vector(int index) const {
    constexpr int kSize = kVectorSize<Output>;
    const auto values = *reinterpret_cast<const Pack<Real, kSize>*>(pixels + index);
    Pack<Output, kSize> converted;
    IVTS_UNROLL
    for (int i = 0; i < kSize; ++i) converted.items[i] = Output(values.items[i]);
    return bit_cast<uint4>(converted);
  }
};

// `output_offset` is the output's address in elements, modulo kAlignment.
template <class Real, class PixelOp, bool kIsGeneral>
__global__ void __launch_bounds__(kPixelThreads, kIsGeneral ? 2 : 4)
    dense_kernel(const __grid_constant__ KernelParams<Real> params,
                 const __grid_constant__ Plan plan, const __grid_constant__ PixelGrid grid,
                 const OutputBuffer output, const int output_offset) {
  const Region region = plan.partition.get_region(blockIdx.x);
  const StagedSeries<Real, PixelOp, false, kIsGeneral> series(params, plan, region);
  series.load_region();
  __syncthreads();

  const int64_t first_pixel =
      (region.first_image * params.row_count + region.top) * params.column_count + region.left;
  Real* const pixels = get_shared_array<Real>(plan.buffer_offset) +
                       unsigned(output_offset + first_pixel) % kAlignment;
  compute_pixels(series, grid, pixels);
  __syncthreads();

  dispatch_dtype(output, [&](auto* data) {
    using Output = std::remove_pointer_t<decltype(data)>;
    if constexpr (sizeof(Output) > 1) {
      store_region(PixelSource<Real, Output>{pixels}, grid.pitch,
                   region.image_count * region.row_count, region.column_count, data + first_pixel,
                   params.column_count);
    }
  });
}

template <class Real, class PixelOp>
void launch_dense_op(const KernelParams<Real>& params, OutputBuffer output, StreamContext context) {
  const auto get_pitch = [&](int width) {
    return width + (params.column_count - width) % kAlignment;
  };
  const Plan plan =
      choose_plan<Real, PixelOp, false>(params, context, kMinRegionSide, [&](int side) {
        const int capacity = get_pixel_capacity<Real>(side);
        const int width = compute_balanced_length(
            params.column_count, params.column_count > side ? min(side, 256) : side, 32);
        const int max_height =
            std::clamp(capacity / width / kStripSize * kStripSize, kStripSize, side);
        const Extent region{compute_balanced_length(params.row_count, max_height, kStripSize),
                            width};
        return RegionRequest{
            {params.image_count(), {params.row_count, params.column_count}, region, false},
            region,
            count_pixel_threads(region),
            capacity / (round_up(region.row_count, kStripSize) * width),
            region.row_count * get_pitch(width) * int(sizeof(Real)),
            kAlignment * sizeof(Real)};
      });
  const Extent region = plan.partition.region;
  const PixelGrid grid(plan.partition.images_per_block, region, get_pitch(region.column_count));
  dispatch_specialization(params, plan, [&](auto is_general) {
    launch_kernel(dense_kernel<Real, PixelOp, is_general>,
                  plan.get_launch_config(grid.thread_count), context, params, plan, grid, output,
                  int(uintptr_t(output.data) / get_itemsize(output.dtype) % kAlignment));
  });
}

template <class Real>
void launch_dense(const KernelParams<Real>& params, OutputBuffer output, StreamContext context) {
  if (params.output_kind == OutputKind::kDistance) {
    launch_dense_op<Real, DistancePixelOp<Real>>(params, output, context);
  } else {
    launch_dense_op<Real, SmoothPixelOp<Real>>(params, output, context);
  }
}

template void launch_dense(const KernelParams<float>&, OutputBuffer, StreamContext);
template void launch_dense(const KernelParams<double>&, OutputBuffer, StreamContext);

}  // namespace ivts::cuda
