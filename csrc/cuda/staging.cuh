// A block's view of its series: loads them into shared memory, and reads intervals back.
#pragma once

#include "../common/pixel_ops.h"
#include "plan.h"

namespace ivts::cuda {

template <class T, int kCount>
struct alignas(sizeof(T) * kCount < 16 ? sizeof(T) * kCount : 16) Pack {
  T items[kCount];
};

template <class T>
__device__ __forceinline__ T* get_shared_array(int offset) {
  return reinterpret_cast<T*>(get_shared_memory() + offset);
}

// `Op` is computed once for each variable of each image. kIsTiled selects the layout of tiles.cuh.
// Unless kIsGeneral, the plan must be staged, with dimension 1 and no Theiler window;
// see dispatch_specialization.
template <class RealType, class Op, bool kIsTiled, bool kIsGeneral>
class StagedSeries {
 public:
  using Real = RealType;
  using Bounds = IntervalBounds<Real>;
  static constexpr bool kHasLags = kIsGeneral;

  // Includes a barrier.
  __device__ __forceinline__ StagedSeries(const KernelParams<Real>& params, const Plan& plan,
                                          const Region& region)
      : params(params), plan(plan), region(region) {
    IVTS_ROLLED
    for (int image = threadIdx.x; image < region.image_count; image += blockDim.x) {
      get_shared_array<ImageParams<Real>>(0)[image] = create_image_params(image);
    }
    __syncthreads();
  }

  // Loads the ops and the windows of `region`. A barrier must follow.
  __device__ __forceinline__ void load_region() const {
    if (!is_staged()) return;
    const int series_count = region.image_count * plan.variable_count;
    load_window(kRows, series_count);
    if (!plan.shares_window) load_window(kColumns, series_count);
    // The last threads have the fewest intervals to load.
    IVTS_ROLLED
    for (int series = blockDim.x - 1 - threadIdx.x; series < series_count; series += blockDim.x) {
      const auto [image, variable_index] = unravel_index(series, plan.variable_count);
      get_shared_array<Op>(plan.ops_offset)[series] = create_op(params, image, variable_index);
    }
  }

  static __device__ __forceinline__ const ImageParams<Real>& get_image(int image) {
    return get_shared_array<ImageParams<Real>>(0)[image];
  }
  __device__ __forceinline__ Op get_op(int image, int variable_index) const {
    if (!is_staged()) return create_unstaged_op(params, image, variable_index);
    return get_shared_array<Op>(plan.ops_offset)[image * plan.variable_count + variable_index];
  }
  __device__ __forceinline__ const Bounds* get_window(Axis axis, int image,
                                                      int variable_index) const {
    return get_shared_array<Bounds>(plan.intervals_offset) + plan.windows[axis].offset +
           (image * plan.variable_count + variable_index) * plan.series_pitch;
  }

  // At one lag: trajectory `index` of the other axis, minus each of the kStripSize trajectories of
  // kStripAxis from `first`, a multiple of kStripSize. Both indices are relative to the region.
  template <Axis kStripAxis>
  __device__ __forceinline__ Strip<Bounds> get_differences(int image, int variable_index, int index,
                                                           int first, int lag) const {
    constexpr Axis kOtherAxis = kStripAxis == kRows ? kColumns : kRows;
    const int offset = kIsGeneral ? lag * params.time_delay : 0;
    if (!is_staged()) {
      return load_differences<kStripAxis>(params, image, variable_index,
                                          get_start(kOtherAxis) + index + offset,
                                          get_start(kStripAxis) + first + offset);
    }
    const Bounds single =
        get_window(kOtherAxis, image, variable_index)[pad_index<kIsTiled>(index + offset)];
    const Bounds* window =
        get_window(kStripAxis, image, variable_index) + pad_index<kIsTiled>(first);
    Pack<Bounds, kStripSize> strip;
    if constexpr (kIsGeneral) {
      IVTS_UNROLL
      for (int i = 0; i < kStripSize; ++i) strip.items[i] = window[pad_index<kIsTiled>(offset + i)];
    } else {
      strip = *reinterpret_cast<const Pack<Bounds, kStripSize>*>(window);
    }
    return subtract_strip(single, strip);
  }

  // The squared distances of kStripSize rows, from `row`, in one column.
  template <class Metric>
  __device__ __forceinline__ Strip<Real> compute_column_strip(const Metric metric, int image,
                                                              int variable_index, int row,
                                                              int column) const {
    Strip<Real> strip = compute_strip<Real>(
        metric, params.norm_kind, kIsGeneral ? params.dimension : 1,
        [&](int lag) { return get_differences<kRows>(image, variable_index, column, row, lag); });
    if (kIsGeneral && params.theiler_window) mask_theiler_window(row, column, strip.values);
    return strip;
  }

  __device__ __forceinline__ bool is_in_theiler_window(int row, int column) const {
    return kIsGeneral && params.is_in_theiler_window(region.left + column - region.top - row);
  }
  __device__ __forceinline__ void mask_theiler_window(int row, int column,
                                                      Real (&values)[kStripSize]) const {
    IVTS_UNROLL
    for (int i = 0; i < kStripSize; ++i) {
      if (is_in_theiler_window(row + i, column)) values[i] = Real(NAN);
    }
  }

  const KernelParams<Real>& params;
  const Plan& plan;
  Region region;  // a kernel may move it within the same images, and call load_region again

 private:
  __device__ __forceinline__ bool is_staged() const { return !kIsGeneral || plan.is_staged; }
  __device__ __forceinline__ int get_start(Axis axis) const {
    return axis == kRows ? region.top : region.left;
  }

  __device__ __forceinline__ ImageParams<Real> create_image_params(int image) const {
    const ImageIndex index = params.get_image_index(region.first_image + image);
    const auto metric = MetricParams<Real>::create(params, index.sample, index.channel);
    const Real residual = metric.coefficients[1];
    const bool has_register_tiles = kIsTiled && sizeof(Real) == 4 && is_staged() &&
                                    params.time_delay == 1 &&
                                    params.norm_kind == NormKind::kEuclidean &&
                                    metric.kind == MetricParams<Real>::kCompleted && residual >= 0;
    return {metric,
            has_register_tiles && residual == Real(0.25) ? Real(0.5) : Real(1),
            has_register_tiles,
            {params.get_row_series(index.sample, index.variable),
             params.get_column_series(index.sample, index.variable)},
            index};
  }

  static __device__ __forceinline__ Op create_op(const KernelParams<Real>& params, int image,
                                                 int variable_index) {
    return Op::create(ThresholdParams<Real>::create(params, get_image(image).metric.scale,
                                                    get_image(image).index, variable_index));
  }

  // Reads from global memory. Steps past the end of the series are missing.
  template <int kCount>
  static __device__ __forceinline__ Pack<Bounds, kCount> load_intervals(
      const KernelParams<Real>& params, Axis axis, int image, int variable_index, int first_step) {
    const ImageParams<Real>& image_params = get_image(image);
    const int length = axis == kRows ? params.length : params.other_length;
    using Pair = std::conditional_t<sizeof(Real) == 4, float2, double2>;
    const Pair* pairs = reinterpret_cast<const Pair*>(image_params.series[axis]) +
                        int64_t{variable_index} * length + first_step;
    const bool is_upper_first = image_params.metric.pivot;
    Pack<Bounds, kCount> intervals;
    IVTS_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const Pair pair = i < length - first_step ? __ldg(pairs + i) : Pair{Real(NAN), Real(NAN)};
      const Real q = is_upper_first ? pair.x : pair.y;
      intervals.items[i] = propagate_missing(is_upper_first ? pair.y : pair.x,
                                             kIsTiled ? q * image_params.q_scale : q);
    }
    return intervals;
  }

  __device__ __forceinline__ void load_window(Axis axis, int series_count) const {
    const Window& window = plan.windows[axis];
    Bounds* const destination = get_shared_array<Bounds>(plan.intervals_offset) + window.offset;
    IVTS_ROLLED
    for (int item = threadIdx.x; item < series_count * window.load_count; item += blockDim.x) {
      const auto [series, load_index] = unravel_index(item, window.load_count);
      const auto [image, variable_index] = unravel_index(series, plan.variable_count);
      const int index = load_index * kIntervalsPerLoad;
      *reinterpret_cast<Pack<Bounds, kIntervalsPerLoad>*>(destination + series * plan.series_pitch +
                                                          pad_index<kIsTiled>(index)) =
          load_intervals<kIntervalsPerLoad>(params, axis, image, variable_index,
                                            get_start(axis) + index);
    }
  }

  static __device__ __forceinline__ Strip<Bounds> subtract_strip(
      Bounds single, const Pack<Bounds, kStripSize>& strip) {
    Strip<Bounds> differences;
    IVTS_UNROLL
    for (int i = 0; i < kStripSize; ++i) differences.values[i] = single - strip.items[i];
    return differences;
  }

  // The unstaged path is not inlined, as it would take registers from the staged loops.
  template <Axis kStripAxis>
  static __device__ __noinline__ Strip<Bounds> load_differences(const KernelParams<Real>& params,
                                                                int image, int variable_index,
                                                                int step, int first_step) {
    constexpr Axis kOtherAxis = kStripAxis == kRows ? kColumns : kRows;
    return subtract_strip(
        load_intervals<1>(params, kOtherAxis, image, variable_index, step).items[0],
        load_intervals<kStripSize>(params, kStripAxis, image, variable_index, first_step));
  }
  static __device__ __noinline__ Op create_unstaged_op(const KernelParams<Real>& params, int image,
                                                       int variable_index) {
    return create_op(params, image, variable_index);
  }
};

}  // namespace ivts::cuda
