// Chooses a kernel's regions and shared-memory layout.
//
// Shared memory holds, in order: an ImageParams for each image, a pixel op for each of its joint
// variables, the staged intervals of each of those, and the kernel's own buffer.
#pragma once

#include <algorithm>
#include <optional>

#include "../common/metric.h"
#include "partition.h"
#include "platform.cuh"

namespace ivts::cuda {

enum Axis { kRows, kColumns };

template <class Real>
struct alignas(16) ImageParams {
  MetricParams<Real> metric;
  Real q_scale;  // staging multiplies IntervalBounds::q by this; see UnitSquare in tiles.cuh
  bool has_register_tiles;
  const Real* series[2];  // of the first joint variable, by Axis
  ImageIndex index;
};

// Two unused intervals after every 8 keep the 16-byte loads of tiles free of bank conflicts.
template <bool kIsTiled>
IVTS_INLINE int pad_index(int index) {
  return kIsTiled ? index + (index >> 3) * 2 : index;
}

constexpr int kIntervalsPerLoad = 4;  // that one thread stages at a time

// The staged intervals of one series along one axis.
struct Window {
  int offset;
  FastDivisor load_count;
};

struct Plan {
  Partition partition;
  Extent window;
  bool is_staged;      // if not, the intervals are read from global memory
  bool shares_window;  // between the rows and the columns
  Window windows[2];   // by Axis
  int series_pitch;
  FastDivisor variable_count;
  int ops_offset, intervals_offset, buffer_offset, shared_bytes;

  LaunchConfig get_launch_config(int thread_count) const {
    return {is_staged ? partition.get_variant() : "unstaged", partition.get_block_count(),
            thread_count, shared_bytes};
  }
};

// A kernel's request for one size of region.
struct RegionRequest {
  Partition partition;
  Extent window;     // the trajectories that are staged at a time
  int thread_count;  // that have work in one image
  int max_images_per_block;
  int image_buffer_bytes, block_buffer_bytes;
};

// Returns nothing if the region does not fit, or if staging would be slower than global loads.
template <class Real, class Op, bool kIsTiled>
std::optional<Plan> compute_layout(const KernelParams<Real>& params, const RegionRequest& request,
                                   bool is_staged, StreamContext context) {
  Plan plan{request.partition, request.window, is_staged};
  const int64_t last_lag_offset = int64_t{params.dimension - 1} * params.time_delay;
  const int64_t variable_count = is_staged ? params.joint_variable_count() : 0;
  plan.variable_count = params.joint_variable_count();
  plan.shares_window = !params.is_cross && plan.partition.region_count == 1 &&
                       request.window.row_count >= params.row_count &&
                       request.window.column_count >= params.column_count;
  for (const Axis axis : {kRows, kColumns}) {
    const int count = axis == kRows ? request.window.row_count : request.window.column_count;
    // The clamp keeps the sizes below within int, and already exceeds any shared memory.
    const int length = round_up(count, kStripSize) +
                       round_up(int(min<int64_t>(last_lag_offset, 1 << 16)), kStripSize);
    plan.windows[axis] = {plan.shares_window ? 0 : plan.series_pitch, length / kIntervalsPerLoad};
    plan.series_pitch = plan.windows[axis].offset + pad_index<kIsTiled>(length);
  }

  const int64_t interval_bytes = variable_count * plan.series_pitch * sizeof(IntervalBounds<Real>);
  const int64_t image_bytes = sizeof(ImageParams<Real>) + variable_count * sizeof(Op) +
                              interval_bytes + request.image_buffer_bytes;
  // Many variables limit occupancy to under 8 warps, and long delays stage unused intervals.
  const bool has_low_occupancy =
      interval_bytes > request.thread_count * max(context.max_shared_bytes / (8 * kWarpSize), 512);
  const bool is_sparse = is_staged && params.time_delay > kStripSize &&
                         4 * last_lag_offset > int64_t{request.window.row_count} *
                                                   request.window.column_count * params.dimension;
  if (image_bytes > context.max_shared_bytes || has_low_occupancy || is_sparse) return {};
  if (plan.partition.region_count == 1) {
    const int64_t by_memory = (kDefaultSharedBytes - 32 - request.block_buffer_bytes) / image_bytes;
    const int64_t by_parallelism = params.image_count() / (4 * context.multiprocessor_count);
    const int count =
        int(min<int64_t>(min(by_memory, by_parallelism), request.max_images_per_block));
    plan.partition.images_per_block = count > 16 ? count / 16 * 16 : max(count, 1);  // fills warps
  }
  const int image_count = plan.partition.images_per_block;
  plan.ops_offset = image_count * int(sizeof(ImageParams<Real>));
  plan.intervals_offset =
      plan.ops_offset + round_up(image_count * int(variable_count * sizeof(Op)), 16);
  plan.buffer_offset = plan.intervals_offset + image_count * int(interval_bytes);
  plan.shared_bytes =
      plan.buffer_offset + image_count * request.image_buffer_bytes + request.block_buffer_bytes;
  return plan;
}

constexpr int kMaxRegionSide = 512, kMinRegionSide = 64;

// Halves the `side` passed to make_request(side) until the region fits in shared memory and, down
// to min_parallel_side, until every multiprocessor has a block.
template <class Real, class Op, bool kIsTiled, class MakeRequest>
Plan choose_plan(const KernelParams<Real>& params, StreamContext context, int min_parallel_side,
                 MakeRequest&& make_request) {
  // Large regions keep several blocks resident. Small ones may use twice the default limit.
  const int max_bytes = min(context.max_shared_bytes, 2 * kDefaultSharedBytes);
  for (const bool is_staged : {true, false}) {
    std::optional<Plan> best;
    for (int side = kMaxRegionSide; side >= kMinRegionSide; side /= 2) {
      const auto plan =
          compute_layout<Real, Op, kIsTiled>(params, make_request(side), is_staged, context);
      if (plan && plan->shared_bytes <= (side > 256 ? kDefaultSharedBytes : max_bytes) &&
          (!best || plan->partition.get_block_count() > best->partition.get_block_count())) {
        best = plan;
      }
      if (best && (side <= min_parallel_side ||
                   best->partition.get_block_count() >= context.multiprocessor_count)) {
        return *best;
      }
    }
  }
  throw std::logic_error("ivts_gpu: no region fits in shared memory");
}

// Calls `callback` with a kernel's kIsGeneral. Only staged float32 series at dimension 1,
// without a Theiler window, have specialised kernels, which need half the registers.
template <class Real, class Callback>
void dispatch_specialization(const KernelParams<Real>& params, const Plan& plan,
                             Callback&& callback) {
  if constexpr (sizeof(Real) == 4) {
    if (plan.is_staged && params.dimension == 1 && !params.theiler_window)
      return callback(std::false_type{});
  }
  callback(std::true_type{});
}

}  // namespace ivts::cuda
