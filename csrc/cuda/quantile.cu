// Exact thresholds by rate: a radix selection on the keys of tiles.cuh, which are recomputed for
// each 8-bit digit. A block selects for whole series in one launch. The regions of a longer series
// add to a histogram in the workspace, with two launches for each digit.
#include "../common/selection.h"
#include "tiles.cuh"

namespace ivts::cuda {

constexpr int kDigitBits = 8, kBinCount = 1 << kDigitBits;

// One pass of the selection, from the most significant digit. The sign bit is always clear.
template <class Real>
struct Digit {
  static constexpr int kKeyBits = 8 * sizeof(Real) - 1, kCount = sizeof(Real);
  using Key = std::make_unsigned_t<Bits<Real>>;
  int index;

  IVTS_INLINE int get_shift() const { return max(kKeyBits - kDigitBits * (index + 1), 0); }
  // The number of keys that have the prefix. The first pass counts all keys but NaN.
  IVTS_INLINE Key get_key_count() const {
    return index ? Key{1} << (kKeyBits - kDigitBits * index) : bit_cast<Key>(Real(INFINITY)) + 1;
  }
};

// The state of one series.
template <class Count>
struct alignas(16) Selection {
  Count bins[kBinCount + 1];  // the last takes the keys without the prefix, which avoids a branch
  Count rank;       // from 1, among the keys with the prefix; 0 once the prefix is the whole key
  uint64_t prefix;  // the digits selected so far, at their final positions
  unsigned long long inverted_minimum;  // ~(the smallest key − prefix), which rank 1 selects
};
using BlockSelection = Selection<unsigned>;
using GlobalSelection = Selection<unsigned long long>;

// Run by one warp: appends the bin that holds the rank to the prefix, and clears the bins. After
// the last digit it stores the threshold, which is 0 for a series without pairs.
template <class Real, class Count>
__device__ __forceinline__ void select_digit(const KernelParams<Real>& params, ImageIndex image,
                                             Real scale, Digit<Real> digit,
                                             Selection<Count>& selection, Real* output) {
  constexpr int kLaneBins = kBinCount / kWarpSize;
  const int lane = threadIdx.x % kWarpSize;
  auto& lane_bins = reinterpret_cast<Pack<Count, kLaneBins>*>(selection.bins)[lane];
  Pack<Count, kLaneBins> cumulative = lane_bins;
  lane_bins = {};
  IVTS_UNROLL
  for (int i = 1; i < kLaneBins; ++i) cumulative.items[i] += cumulative.items[i - 1];
  Count inclusive = cumulative.items[kLaneBins - 1];
  IVTS_UNROLL
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const Count earlier = __shfl_up_sync(kFullWarpMask, inclusive, distance);
    if (lane >= distance) inclusive += earlier;
  }
  const Count exclusive = inclusive - cumulative.items[kLaneBins - 1];

  uint64_t prefix = selection.prefix;
  Count rank = selection.rank;
  if (digit.index == 0) {
    const Count total = __shfl_sync(kFullWarpMask, inclusive, kWarpSize - 1);
    rank = Count(compute_rank(params.rate.at(image.sample, image.channel, image.variable), total));
  } else if (rank == 1) {
    prefix += ~selection.inverted_minimum, rank = 0;
  }
  __syncwarp();
  if (rank == 0 ? lane > 0 : rank <= exclusive || rank > inclusive) return;
  int bin = lane * kLaneBins;
  Count passed_count = 0;
  IVTS_UNROLL
  for (const Count count : cumulative.items) {
    if (count < rank - exclusive) ++bin, passed_count = count;
  }
  selection.prefix = prefix += uint64_t(bin) << digit.get_shift();
  selection.rank = rank - exclusive - passed_count;
  if (digit.index + 1 < digit.kCount) return;
  store_global(output, compute_distance(bit_cast<Real>(Bits<Real>(prefix)), scale));
}

// Adds the digits of the tile's keys that have the selected prefix to the bins. At rank 1 it finds
// their minimum instead, which skips the remaining digits.
template <class Real, class Series, class Flag>
__device__ __forceinline__ void count_tile(const Series& series, Tile tile, Flag is_diagonal,
                                           Digit<Real> digit, BlockSelection& selection) {
  using Key = typename Digit<Real>::Key;
  if (digit.index > 0 && selection.rank == 0) return;
  const bool needs_minimum = selection.rank == 1;
  Key minimum = ~Key{0};
  const Key prefix = Key(selection.prefix), key_count = digit.get_key_count();
  const int shift = digit.get_shift();
  visit_tile_columns(series, tile, 0, [&](int column, const auto& keys) {
    const auto is_counted = [&](int row) { return !is_diagonal || row < column; };
    // After two digits, almost no column has a key with the prefix.
    Key nearest = ~Key{0};
    IVTS_UNROLL
    for (int row = 0; row < kTileSide; ++row) {
      if (is_counted(row)) nearest = min<Key>(nearest, keys[row] - prefix);
    }
    minimum = min(minimum, nearest);
    if (nearest >= key_count || needs_minimum) return;
    IVTS_UNROLL
    for (int row = 0; row < kTileSide; ++row) {
      const Key offset = keys[row] - prefix;
      const int bin = offset < key_count ? int(offset >> shift) : kBinCount;
      if (is_counted(row)) atomicAdd(selection.bins + bin, 1u);
    }
  });
  if (needs_minimum && minimum < key_count) atomicMax(&selection.inverted_minimum, ~0ull - minimum);
}

// Without `workspace` it runs every pass. With it, it counts only `first_digit`.
template <class Real, bool kIsGeneral>
__global__ void __launch_bounds__(kTileThreads, kIsGeneral ? 3 : 8)
    quantile_kernel(const __grid_constant__ KernelParams<Real> params,
                    const __grid_constant__ Plan plan, const TileGrid grid,
                    const Digit<Real> first_digit, GlobalSelection* const workspace,
                    Real* const output) {
  const Region region = plan.partition.get_region(blockIdx.x);
  BlockSelection* const selections = get_shared_array<BlockSelection>(plan.buffer_offset);
  IVTS_ROLLED
  for (int i = threadIdx.x; i < region.image_count * int(sizeof(BlockSelection) / 16);
       i += blockDim.x) {
    reinterpret_cast<uint4*>(selections)[i] = {};
  }
  const StagedSeries<Real, DistancePixelOp<Real>, true, kIsGeneral> series(params, plan, region);
  if (workspace && threadIdx.x == 0) {
    selections->prefix = workspace[region.first_image].prefix;
    selections->rank = unsigned(min(workspace[region.first_image].rank, 2ull));
  }
  series.load_region();

  const bool is_diagonal_region = !params.is_cross && region.top == region.left;
  IVTS_ROLLED
  for (Digit<Real> digit = first_digit; digit.index < digit.kCount; ++digit.index) {
    __syncthreads();
    visit_tiles<!kIsGeneral>(grid, region, is_diagonal_region, [&](Tile tile, auto is_diagonal) {
      count_tile(series, tile, is_diagonal, digit, selections[tile.image]);
    });
    __syncthreads();
    if (workspace) break;
    IVTS_ROLLED
    for (int image = threadIdx.x / kWarpSize; image < region.image_count;
         image += blockDim.x / kWarpSize) {
      const ImageParams<Real>& image_params = series.get_image(image);
      select_digit(params, image_params.index, image_params.metric.scale, digit, selections[image],
                   output + region.first_image + image);
    }
  }

  IVTS_ROLLED
  for (int bin = threadIdx.x; workspace && bin < kBinCount; bin += blockDim.x) {
    const unsigned long long count = selections->bins[bin];
    if (count) atomicAdd(workspace[region.first_image].bins + bin, count);
  }
  if (workspace && threadIdx.x == 0 && selections->inverted_minimum) {
    atomicMax(&workspace[region.first_image].inverted_minimum, selections->inverted_minimum);
  }
}

// One warp for each series.
template <class Real>
__global__ void digit_kernel(const __grid_constant__ KernelParams<Real> params,
                             const Digit<Real> digit, GlobalSelection* const workspace,
                             Real* const output) {
  const ImageIndex image = params.get_image_index(blockIdx.x);
  const Real scale = MetricParams<Real>::create(params, image.sample, image.channel).scale;
  select_digit(params, image, scale, digit, workspace[blockIdx.x], output + blockIdx.x);
}

template <class Real>
Plan plan_quantile(const KernelParams<Real>& params, StreamContext context) {
  // Up to 256 trajectories, one block is faster than the extra launches.
  return choose_plan<Real, DistancePixelOp<Real>, true>(params, context, 256, [&](int side) {
    const Partition partition = partition_into_tiles(params, side);
    return RegionRequest{partition,
                         partition.region,
                         min(count_tiles(partition), kTileThreads),
                         2 * kTileThreads / count_tiles(partition),
                         sizeof(BlockSelection),
                         0};
  });
}

template <class Real>
int64_t get_workspace_bytes(const KernelParams<Real>& params, StreamContext context) {
  if (params.output_kind != OutputKind::kThreshold) return 0;
  const bool is_split = plan_quantile(params, context).partition.region_count > 1;
  return is_split ? params.image_count() * sizeof(GlobalSelection) : 0;
}

template <class Real>
void launch_quantile(const KernelParams<Real>& params, Real* output, void* workspace,
                     StreamContext context) {
  const Plan plan = plan_quantile(params, context);
  const bool is_split = plan.partition.region_count > 1;
  auto* const selections = is_split ? static_cast<GlobalSelection*>(workspace) : nullptr;
  for (Digit<Real> digit{0}; digit.index < digit.kCount; ++digit.index) {
    dispatch_specialization(params, plan, [&](auto is_general) {
      launch_kernel(quantile_kernel<Real, is_general>, plan.get_launch_config(kTileThreads),
                    context, params, plan, TileGrid(plan.partition.region), digit, selections,
                    output);
    });
    if (!is_split) return;
    launch_kernel(digit_kernel<Real>, {"digit", params.image_count(), kWarpSize, 0}, context,
                  params, digit, selections, output);
  }
}

template int64_t get_workspace_bytes(const KernelParams<float>&, StreamContext);
template int64_t get_workspace_bytes(const KernelParams<double>&, StreamContext);
template void launch_quantile(const KernelParams<float>&, float*, void*, StreamContext);
template void launch_quantile(const KernelParams<double>&, double*, void*, StreamContext);

}  // namespace ivts::cuda
