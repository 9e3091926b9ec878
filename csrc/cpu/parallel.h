// Distributes tasks over threads. OpenMP shares torch's thread pool, which avoids oversubscription.
#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <vector>

#include "../common/pooling.h"
#include "cancellation.h"

namespace ivts::IVTS_ISA {

constexpr int kTasksPerThread = 8;             // for load balancing
constexpr double kMinPixelsPerThread = 30000;  // amortizes waking a thread

inline int limit_thread_count(double pixel_count, int thread_count) {
  return int(max(1.0, min(double(thread_count), pixel_count / kMinPixelsPerThread)));
}

struct alignas(64) WorkRange {
  std::atomic<int64_t> next_index;
  int64_t end_index;
};

// One thread's tasks: first its own range, for cache affinity across calls, and then chunks that it
// steals from the other ranges.
class TaskQueue {
 public:
  TaskQueue(WorkRange* ranges, int range_count, int thread_index, int64_t chunk_size)
      : ranges_(ranges),
        range_count_(range_count),
        thread_index_(thread_index),
        chunk_size_(chunk_size) {}

  // Returns false if no task is left.
  IVTS_INLINE bool pop(int64_t& task_index) {
    if (next_index_ == end_index_ && !claim_chunk()) return false;
    task_index = next_index_++;
    return true;
  }

 private:
  __attribute__((noinline)) bool claim_chunk() {
    for (; exhausted_count_ < range_count_; ++exhausted_count_) {
      WorkRange& range = ranges_[(thread_index_ + exhausted_count_) % range_count_];
      next_index_ = range.next_index.fetch_add(chunk_size_);
      end_index_ = min(next_index_ + chunk_size_, range.end_index);
      if (next_index_ < end_index_) return true;
    }
    return false;
  }

  WorkRange* const ranges_;
  const int range_count_, thread_index_;
  const int64_t chunk_size_;
  int exhausted_count_ = 0;                 // of the ranges
  int64_t next_index_ = 0, end_index_ = 0;  // of the claimed chunk
};

__attribute__((noinline)) inline void run_threads(
    int64_t task_count, int thread_count, const std::function<void(TaskQueue&)>& run_thread) {
  thread_count = int(min<int64_t>(thread_count, task_count));
  if (thread_count <= 1) {
    WorkRange range{{0}, task_count};
    TaskQueue queue(&range, 1, 0, task_count);
    return run_thread(queue);
  }

  std::vector<WorkRange> ranges(thread_count);
  const int64_t range_size = ceil_div<int64_t>(task_count, thread_count);
  for (int i = 0; i < thread_count; ++i) {
    ranges[i].next_index = i * range_size;
    ranges[i].end_index = min((i + 1) * range_size, task_count);
  }
  const int64_t chunk_size = ceil_div<int64_t>(range_size, 2 * kTasksPerThread);
  std::exception_ptr exception;
#pragma omp parallel for schedule(static) num_threads(thread_count)
  for (int thread_index = 0; thread_index < thread_count; ++thread_index) {
    try {
      TaskQueue queue(ranges.data(), thread_count, thread_index, chunk_size);
      run_thread(queue);
    } catch (...) {
#pragma omp critical(ivts_exception)
      exception = std::current_exception();
    }
  }
  if (exception) std::rethrow_exception(exception);
}

// Each thread calls make_worker() once, for a worker that owns its scratch memory, and then
// worker(task_index) for its tasks.
template <class MakeWorker>
void parallel_for(int64_t task_count, int thread_count, MakeWorker&& make_worker) {
  // The schedule is not a template, so that each kernel is compiled once.
  run_threads(task_count, thread_count, [&](TaskQueue& queue) {
    auto worker = make_worker();
    for (int64_t task_index; queue.pop(task_index);) worker(task_index);
  });
}

// Splits the rows of each image into bands, if there are too few images to balance the threads.
struct RowPartition {
  int row_count, band_height, band_count;

  RowPartition(int row_count, int band_height) : row_count(row_count), band_height(band_height) {
    band_count = ceil_div(row_count, band_height);
  }
  static RowPartition partition_for_threads(int64_t image_count, int row_count, int row_alignment,
                                            int thread_count) {
    const int target_band_count =
        thread_count > 1 ? int(ceil_div<int64_t>(thread_count * kTasksPerThread, image_count)) : 1;
    return {row_count,
            min(round_up(ceil_div(row_count, target_band_count), row_alignment), row_count)};
  }
  Range operator[](int64_t task_index) const {
    const int begin = band_count > 1 ? int(task_index % band_count) * band_height : 0;
    return {begin, min(begin + band_height, row_count)};
  }
};

}  // namespace ivts::IVTS_ISA
