// Hard images at full size. Each tile becomes a 64-bit mask, which is transposed for its mirror
// image. The masks form a bitmap in shared memory, and the stores expand its bits to pixels.
#include "../common/dtypes.h"
#include "store.cuh"
#include "tiles.cuh"

namespace ivts::cuda {

// One bit for each pixel of a region. The odd pitch spreads a warp's tiles over the banks.
struct BitmapLayout {
  FastDivisor width;
  int pitch_bytes, size_bytes;

  explicit BitmapLayout(Extent region)
      : width(region.column_count),
        pitch_bytes(ceil_div(region.column_count, 8) | 1),
        size_bytes(region.row_count * pitch_bytes) {}
};

struct HardOutput {
  void* data;
  int itemsize;
  uint64_t one;  // the bits of 1 in the output's dtype
};

// Reads a bitmap as pixels of the unsigned integer type `Output`. If kIsNarrow, a vector may
// span more than two rows.
template <class Output, bool kIsNarrow>
struct BitmapSource {
  BitmapLayout layout;
  const uint32_t* words;
  int first_bit;
  Output one;

  __device__ __forceinline__ uint32_t load_bits(int bit) const {
    return __funnelshift_r(words[bit >> 5], words[(bit >> 5) + 1], bit);
  }
  __device__ __forceinline__ Output load_item(int index) const {
    return Output((load_bits(first_bit + index + index / layout.width * get_padding()) & 1) * one);
  }
  __device__ __forceinline__ uint4 load_vector(int index) const {
    const int row = index / layout.width;
    int bit = first_bit + index + row * get_padding();
    int filled_count = (row + 1) * layout.width - index;
    uint32_t bits = load_bits(bit);
    const auto append_row = [&](uint32_t row_bits) {
      const uint32_t mask = __funnelshift_lc(0, ~0u, filled_count);
      bits = (bits & ~mask) | (row_bits & mask);
    };
    if constexpr (!kIsNarrow) {
      append_row(bits >> get_padding());  // the padding is under 16 bits
    } else {
      IVTS_ROLLED
      for (; filled_count < kVectorSize<Output>; filled_count += layout.width) {
        append_row(load_bits(bit += get_padding()));
      }
    }
    return {expand_bits<0>(bits), expand_bits<1>(bits), expand_bits<2>(bits), expand_bits<3>(bits)};
  }

 private:
  __device__ __forceinline__ int get_padding() const {
    return 8 * layout.pitch_bytes - layout.width;
  }

  // Multiplications move the bits to their pixels. The low bits of a floating-point `one` are 0.
  template <int kWord>
  __device__ __forceinline__ uint32_t expand_bits(uint32_t bits) const {
    if constexpr (sizeof(Output) == 1) return (bits >> 4 * kWord & 15) * 0x00204081 & 0x01010101;
    if constexpr (sizeof(Output) == 2) return ((bits >> 2 * kWord & 3) * 0x8001 & 0x10001) * one;
    if constexpr (sizeof(Output) == 4) return (bits & 1 << kWord) * uint32_t(one >> kWord);
    return bits & 1 << kWord / 2 ? uint32_t(uint64_t{one} >> kWord % 2 * 32) : 0;
  }
};

// Transposes an 8×8 bit matrix by swapping 1×1, 2×2 and then 4×4 blocks.
__device__ __forceinline__ uint64_t transpose_bits(uint64_t bits) {
  const auto swap_within = [](uint32_t word) {
    uint32_t difference = (word ^ word >> 7) & 0x00aa00aa;
    word ^= difference ^ difference << 7;
    difference = (word ^ word >> 14) & 0x0000cccc;
    return word ^ difference ^ difference << 14;
  };
  const uint32_t low = swap_within(uint32_t(bits)), high = swap_within(uint32_t(bits >> 32));
  return uint64_t{(high & 0xf0f0f0f0) | (low >> 4 & 0x0f0f0f0f)} << 32 |
         ((low & 0x0f0f0f0f) | (high << 4 & 0xf0f0f0f0));
}

__device__ __forceinline__ void store_tile_bits(uint64_t bits, int offset, int pitch_bytes,
                                                int row_count) {
  // Rows from row_count on go to the last row, which is then overwritten: cheaper than predicates.
  const int last_offset = offset + (row_count - 1) * pitch_bytes;
  IVTS_UNROLL
  for (int row = kTileSide - 1; row >= 0; --row) {
    get_shared_memory()[min(offset + row * pitch_bytes, last_offset)] = uint8_t(bits >> 8 * row);
  }
}

template <class Real, bool kIsGeneral>
__global__ void __launch_bounds__(kTileThreads, kIsGeneral ? 3 : 8)
    hard_kernel(const __grid_constant__ KernelParams<Real> params,
                const __grid_constant__ Plan plan, const TileGrid grid,
                const __grid_constant__ BitmapLayout layout, const HardOutput output) {
  const Region region = plan.partition.get_region(blockIdx.x);
  const StagedSeries<Real, HardPixelOp<Real>, true, kIsGeneral> series(params, plan, region);
  series.load_region();
  __syncthreads();

  const bool is_diagonal_region = !params.is_cross && region.top == region.left;
  const int mirror_offset = is_diagonal_region ? 0 : layout.size_bytes;
  visit_tiles<!kIsGeneral>(grid, region, is_diagonal_region, [&](Tile tile, auto is_diagonal) {
    constexpr bool kIsUpper = std::is_same_v<decltype(is_diagonal), std::true_type>;
    const uint64_t transposed = compute_tile_bits<kIsUpper>(series, tile);
    const uint64_t bits = transpose_bits(transposed);
    const int image = plan.buffer_offset + tile.image * layout.size_bytes;
    const int pitch = layout.pitch_bytes;
    store_tile_bits(kIsUpper ? bits | transposed : bits,
                    image + tile.top * pitch + (tile.left >> 3), pitch,
                    region.row_count - tile.top);
    if (is_diagonal || params.is_cross) return;
    store_tile_bits(transposed, image + mirror_offset + tile.left * pitch + (tile.top >> 3), pitch,
                    region.column_count - tile.left);
  });
  __syncthreads();

  const auto store = [&](auto* pixels, auto is_narrow) {
    using Output = std::remove_pointer_t<decltype(pixels)>;
    const int width = params.column_count;
    pixels += region.first_image * params.row_count * width;
    IVTS_ROLLED
    for (int is_mirror = 0; is_mirror <= (!params.is_cross && !is_diagonal_region); ++is_mirror) {
      const BitmapSource<Output, is_narrow> source{
          layout, get_shared_array<uint32_t>(plan.buffer_offset), 8 * is_mirror * mirror_offset,
          Output(output.one)};
      const int top = is_mirror ? region.left : region.top;
      const int left = is_mirror ? region.top : region.left;
      store_region(source, layout.width,
                   is_mirror ? region.column_count : region.image_count * region.row_count,
                   is_mirror ? region.row_count : region.column_count,
                   pixels + int64_t{top} * width + left, width);
    }
  };
  const auto store_as = [&](auto* pixels) {
    const bool is_narrow = layout.width * sizeof *pixels < 16;
    is_narrow ? store(pixels, std::true_type{}) : store(pixels, std::false_type{});
  };
  if (output.itemsize == 1) return store_as(static_cast<uint8_t*>(output.data));
  if (output.itemsize == 2) return store_as(static_cast<uint16_t*>(output.data));
  if (output.itemsize == 4) return store_as(static_cast<uint32_t*>(output.data));
  store_as(static_cast<uint64_t*>(output.data));
}

template <class Real>
void launch_hard(const KernelParams<Real>& params, OutputBuffer output, StreamContext context) {
  HardOutput hard_output{output.data, get_itemsize(output.dtype), 0};
  dispatch_dtype({&hard_output.one, output.dtype}, [](auto* one) {
    const std::remove_pointer_t<decltype(one)> value(1.f);
    memcpy(one, &value, sizeof value);
  });

  // Several images in a block fill its warps and amortize its setup, but large blocks balance
  // badly.
  const int tiles_per_thread =
      params.joint_variable_count() * int64_t{params.dimension} > 1 ? 3 : 6;
  const Plan plan =
      choose_plan<Real, HardPixelOp<Real>, true>(params, context, kMinRegionSide, [&](int side) {
        const Partition partition = partition_into_tiles(params, side);
        const int bitmap_count = partition.is_triangular && partition.region_count > 1 ? 2 : 1;
        // load_bits reads up to 8 bytes past the last pixel.
        return RegionRequest{partition,
                             partition.region,
                             min(count_tiles(partition), kTileThreads),
                             tiles_per_thread * kTileThreads / count_tiles(partition),
                             bitmap_count * BitmapLayout(partition.region).size_bytes,
                             8};
      });
  const Extent region = plan.partition.region;
  dispatch_specialization(params, plan, [&](auto is_general) {
    launch_kernel(hard_kernel<Real, is_general>, plan.get_launch_config(kTileThreads), context,
                  params, plan, TileGrid(region), BitmapLayout(region), hard_output);
  });
}

template void launch_hard(const KernelParams<float>&, OutputBuffer, StreamContext);
template void launch_hard(const KernelParams<double>&, OutputBuffer, StreamContext);

}  // namespace ivts::cuda
