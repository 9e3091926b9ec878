// Runs CUDA source on the CPU. Include it before any kernel.
//
// Each thread of a block is a fiber, which yields at barriers and shuffles. Only __syncthreads and
// __syncwarp order memory for ThreadSanitizer, so a missing one shows as a race. Blocks run in
// sequence, and a record of the writes to global memory shows where two would collide.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstring>
#include <functional>
#include <string>

#define __global__
#define __device__
#define __forceinline__ inline
#define __noinline__
#define __grid_constant__
#define __launch_bounds__(...)
#define __syncthreads() emulator::synchronize_block(__LINE__)
#define __syncwarp() emulator::synchronize_warp()
#define threadIdx emulator::get_thread_index()
#define blockIdx emulator::get_block_index()
#define blockDim emulator::get_block_size()

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
struct alignas(8) float2 {
  float x, y;
};
struct alignas(16) double2 {
  double x, y;
};

namespace emulator {

struct Index {
  unsigned x;
};
Index get_thread_index();
Index get_block_index();
Index get_block_size();

void synchronize_block(int line);
void synchronize_warp();
uint64_t shuffle(unsigned mask, uint64_t value, int source_lane);
unsigned char* get_shared_memory();

// A byte may be written once or, if is_repeatable, many times by one thread.
void record_write(const void* address, size_t bytes, bool is_repeatable);
size_t get_written_bytes();

const char* get_symbol(void* function);
[[noreturn]] void fail(const std::string& message);

// Later launches run only their last `count` blocks, all of them if it is 0, or none if it is -1.
void set_tail_block_count(int64_t count);

// Checks CUDA's limits, and runs the blocks.
void run_kernel(int64_t block_count, int thread_count, int shared_bytes, int max_shared_bytes,
                size_t parameter_bytes, const std::function<void()>& body);

}  // namespace emulator

template <class T>
T __shfl_sync(unsigned mask, T value, int source_lane) {
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof value);
  bits = emulator::shuffle(mask, bits, source_lane);
  memcpy(&value, &bits, sizeof value);
  return value;
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int lane_mask) {
  return __shfl_sync(mask, value, threadIdx.x % 32 ^ lane_mask);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, int distance) {
  const int lane = threadIdx.x % 32;
  return __shfl_sync(mask, value, lane < distance ? lane : lane - distance);
}

inline uint32_t __ballot_sync(unsigned mask, bool predicate) {
  uint32_t bits = uint32_t{predicate} << threadIdx.x % 32;
  for (int distance = 1; distance < 32; distance *= 2)
    bits |= __shfl_xor_sync(mask, bits, distance);
  return bits;
}

inline int __popc(uint32_t bits) { return __builtin_popcount(bits); }
inline int __ffs(uint32_t bits) { return __builtin_ffs(bits); }
inline int __clz(uint32_t bits) { return bits ? __builtin_clz(bits) : 32; }

template <class T>
T __ldg(const T* address) {
  return *address;
}

template <class T>
T atomicAdd(T* address, T value) {
  return __atomic_fetch_add(address, value, __ATOMIC_RELAXED);
}

template <class T>
T atomicMax(T* address, T value) {
  // Fibers do not switch between the two accesses.
  const T previous = __atomic_load_n(address, __ATOMIC_RELAXED);
  __atomic_store_n(address, previous > value ? previous : value, __ATOMIC_RELAXED);
  return previous;
}

inline uint32_t __funnelshift_r(uint32_t low, uint32_t high, unsigned shift) {
  return uint32_t((uint64_t{high} << 32 | low) >> shift % 32);
}
inline uint32_t __funnelshift_lc(uint32_t low, uint32_t high, unsigned shift) {
  return uint32_t((uint64_t{high} << 32 | low) << (shift < 32 ? shift : 32) >> 32);
}
inline uint32_t __funnelshift_l(uint32_t low, uint32_t high, unsigned shift) {
  return __funnelshift_lc(low, high, shift % 32);
}
