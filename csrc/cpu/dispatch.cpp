#include "dispatch.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <stdexcept>

#include "kernels.h"

namespace ivts::cpu {
namespace {

std::vector<const InstructionSet*> detect_instruction_sets() {
  std::vector<const InstructionSet*> sets;
#ifdef IVTS_X86
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi2")) {
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl")) {
      sets.push_back(&avx512::kKernels);
    }
    sets.push_back(&avx2::kKernels);
  }
#endif
  sets.push_back(&portable::kKernels);
  return sets;
}

std::atomic<const InstructionSet*> active_instruction_set{detect_instruction_sets().front()};

// A forked child inherits none of OpenMP's threads, and would deadlock waiting for them.
bool is_forked_child = false;
const int atfork_status = pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });

template <class Real>
const CpuKernels<Real>& get_kernels() {
  if constexpr (sizeof(Real) == 4) {
    return active_instruction_set.load()->float32;
  } else {
    return active_instruction_set.load()->float64;
  }
}

// With 4 KiB pages, page faults dominate the time to write a newly allocated output.
void advise_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] size_t output_bytes) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kHugePageBytes = 2 << 20;
  const uintptr_t begin = round_up(uintptr_t(data), kHugePageBytes);
  const uintptr_t end = (uintptr_t(data) + output_bytes) / kHugePageBytes * kHugePageBytes;
  if (end > begin) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

// Use non-temporal stores if `output_bytes` exceeds kLastLevelCacheBytes and the pages are
// resident. On a page fault the OS zeroes the page, which loads it into the cache anyway.
bool should_use_non_temporal_stores([[maybe_unused]] void* data,
                                    [[maybe_unused]] size_t output_bytes) {
#ifdef __linux__
  constexpr size_t kLastLevelCacheBytes = 30 << 20;
  if (output_bytes <= kLastLevelCacheBytes) return false;
  const uintptr_t page_bytes = getpagesize(),
                  middle_page = (uintptr_t(data) + output_bytes / 2) / page_bytes * page_bytes;
  unsigned char resident = 0;
  return mincore(reinterpret_cast<void*>(middle_page), 1, &resident) == 0 && resident & 1;
#else
  return false;
#endif
}

}  // namespace

std::vector<std::string> list_instruction_sets() {
  std::vector<std::string> names;
  for (const InstructionSet* set : detect_instruction_sets()) names.push_back(set->name);
  return names;
}

std::string get_instruction_set() { return active_instruction_set.load()->name; }

void set_instruction_set(const std::string& name) {
  for (const InstructionSet* set : detect_instruction_sets()) {
    if (name == set->name) return active_instruction_set.store(set);
  }
  throw std::invalid_argument("name must be an instruction set that this CPU supports, got " +
                              name);
}

template <class Real>
void run_forward(const KernelParams<Real>& params, OutputBuffer output, int thread_count) {
  const int64_t pixel_count =
      params.output_kind == OutputKind::kThreshold ? 1 : int64_t{params.height} * params.width;
  const size_t output_bytes = params.image_count() * pixel_count * get_itemsize(output.dtype);
  advise_huge_pages(output.data, output_bytes);
  get_kernels<Real>().forward(params, output,
                              should_use_non_temporal_stores(output.data, output_bytes),
                              is_forked_child ? 1 : thread_count);
}

template <class Real>
void run_backward(const KernelParams<Real>& params, const BackwardParams<Real>& backward,
                  int thread_count) {
  get_kernels<Real>().backward(params, backward, is_forked_child ? 1 : thread_count);
}

template <class Real>
void run_line_counts(const KernelParams<Real>& params, LineCounts counts, LineMeasures measures,
                     int thread_count) {
  get_kernels<Real>().line_counts(params, counts, measures, is_forked_child ? 1 : thread_count);
}

template <class Real>
void run_field(const FieldParams<Real>& params, int thread_count) {
  const size_t output_bytes = params.pixel_count() * sizeof(Real);
  advise_huge_pages(params.output, output_bytes);
  get_kernels<Real>().field(params, should_use_non_temporal_stores(params.output, output_bytes),
                            is_forked_child ? 1 : thread_count);
}

template <class Real>
void run_pairwise(const PairwiseParams<Real>& params, int thread_count) {
  get_kernels<Real>().pairwise(params, is_forked_child ? 1 : thread_count);
}

template void run_forward(const KernelParams<float>&, OutputBuffer, int);
template void run_forward(const KernelParams<double>&, OutputBuffer, int);
template void run_backward(const KernelParams<float>&, const BackwardParams<float>&, int);
template void run_backward(const KernelParams<double>&, const BackwardParams<double>&, int);
template void run_line_counts(const KernelParams<float>&, LineCounts, LineMeasures, int);
template void run_line_counts(const KernelParams<double>&, LineCounts, LineMeasures, int);
template void run_field(const FieldParams<float>&, int);
template void run_field(const FieldParams<double>&, int);
template void run_pairwise(const PairwiseParams<float>&, int);
template void run_pairwise(const PairwiseParams<double>&, int);

}  // namespace ivts::cpu
