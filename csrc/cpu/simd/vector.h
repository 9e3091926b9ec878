// SIMD vectors of the instruction set that this translation unit is compiled for.
#pragma once

#include <tuple>
#include <utility>

#include "../../common/scalar_math.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace ivts::IVTS_ISA {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#define IVTS_INTRINSIC(name) _mm512_##name
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#define IVTS_INTRINSIC(name) _mm256_##name
#else
constexpr int kVectorBytes = 16;
#endif

template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);

template <int kBytes>
using Unsigned =
    std::tuple_element_t<__builtin_ctz(kBytes), std::tuple<uint8_t, uint16_t, uint32_t, uint64_t>>;

template <class T, int kCount>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kCount * sizeof(T))));
};
template <class T, int kCount = kLanes<T>>
using Vector = typename VectorOf<T, kCount>::Type;

template <class T, int kCount = kLanes<T>>
IVTS_INLINE Vector<T, kCount> load(const T* source) {
  Vector<T, kCount> vector;
  memcpy(&vector, source, sizeof vector);
  return vector;
}

template <class Real>
IVTS_INLINE Vector<Bits<Real>> make_iota() {
  Vector<Bits<Real>> indices{};
  IVTS_UNROLL
  for (int lane = 0; lane < kLanes<Real>; ++lane) indices[lane] = lane;
  return indices;
}

// Loads at most `count` lanes, and zeroes the others.
template <class Real>
IVTS_INLINE Vector<Real> load_masked(const Real* source, int count) {
  if (count >= kLanes<Real>) return load(source);
#if defined(__AVX512F__)
  return Vector<Real>(_mm512_maskz_loadu_epi32((1u << count * sizeof(Real) / 4) - 1, source));
#elif defined(__AVX2__)
  const auto mask = __m256i(make_iota<Real>() < count);
  return Vector<Real>(_mm256_maskload_ps(reinterpret_cast<const float*>(source), mask));
#else
  Vector<Real> vector{};
  for (int lane = 0; lane < count; ++lane) vector[lane] = source[lane];
  return vector;
#endif
}

template <class T, class V>
IVTS_INLINE void store(T* destination, V vector) {
  // Unlike memcpy, a typed store cannot alias pointers, so they stay in registers.
  typedef T Unaligned __attribute__((vector_size(sizeof(V)), aligned(sizeof(T))));
  *reinterpret_cast<Unaligned*>(destination) = vector;
}

// Stores the first `count` lanes. `count` must be less than the lane count.
template <class T, class V>
IVTS_INLINE void store_masked(T* destination, V vector, int count) {
#ifdef __AVX512F__
  const uint64_t byte_mask = (uint64_t{1} << count * sizeof(T)) - 1;
  _mm512_mask_storeu_epi8(destination, byte_mask, __m512i(vector));
#else
  memcpy(destination, &vector, count * sizeof(T));
#endif
}

// Returns words | bits in the lanes of `mask`, and `words` in the others.
template <class Mask, class V>
IVTS_INLINE V set_bits_where(Mask mask, V words, V bits) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  asm("" : "+x"(mask));  // otherwise GCC emits a blend, which competes with FMAs for ports
  return words | (V(mask) & bits);
#else
  return mask ? words | bits : words;
#endif
}

// An aligned store without a read for ownership, which halves the memory traffic.
template <class T, class V>
IVTS_INLINE void store_non_temporal(T* destination, V vector) {
#ifdef __AVX512F__
  if constexpr (sizeof vector == 64)
    return _mm512_stream_si512((__m512i*)destination, __m512i(vector));
#endif
#ifdef __AVX2__
  if constexpr (sizeof vector == 32)
    return _mm256_stream_si256((__m256i*)destination, __m256i(vector));
#endif
  store(destination, vector);
}

IVTS_INLINE void fence_non_temporal_stores() {
#ifdef __AVX2__
  _mm_sfence();
#endif
}

#if defined(__AVX2__) && !defined(__AVX512F__)
// For each 8-bit mask, the indices of its set bits, one per byte.
struct CompressTable {
  uint64_t indices[256] = {};
  constexpr CompressTable() {
    for (int mask = 0; mask < 256; ++mask) {
      for (int lane = 7; lane >= 0; --lane) {
        if (mask >> lane & 1) indices[mask] = indices[mask] << 8 | lane;
      }
    }
  }
};
constexpr CompressTable kCompressTable;
#endif

// Stores the lanes in [low, high] contiguously, and returns their count. It may write a full
// vector.
template <class Real>
IVTS_INLINE int compress_store(Real* destination, Vector<Real> vector, Vector<Real> low,
                               Vector<Real> high) {
#if defined(__AVX512F__)
  if constexpr (sizeof(Real) == 4) {
    const auto mask =
        _mm512_mask_cmp_ps_mask(_mm512_cmple_ps_mask(low, vector), vector, high, _CMP_LE_OQ);
    store(destination, _mm512_mask_compress_ps(vector, mask, vector));
    return __builtin_popcount(mask);
  } else {
    const auto mask =
        _mm512_mask_cmp_pd_mask(_mm512_cmple_pd_mask(low, vector), vector, high, _CMP_LE_OQ);
    store(destination, _mm512_mask_compress_pd(vector, mask, vector));
    return __builtin_popcount(mask);
  }
#elif defined(__AVX2__)
  const int mask = _mm256_movemask_ps(__m256((low <= vector) & (vector <= high)));
  const __m256i order = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(kCompressTable.indices[mask]));
  store(destination, Vector<Real>(_mm256_permutevar8x32_ps(__m256(vector), order)));
  return __builtin_popcount(mask) * 4 / sizeof(Real);
#else
  const auto in_range_mask = (low <= vector) & (vector <= high);
  int count = 0;
  for (int lane = 0; lane < kLanes<Real>; ++lane) {
    destination[count] = vector[lane];
    count -= int(in_range_mask[lane]);
  }
  return count;
#endif
}

// Lane i of the result is lane Permutation::get_source_lane(i, lane_count) of the concatenation of
// a and b.
template <class Permutation, class V, int... kLane>
IVTS_INLINE V shuffle(V a, V b, std::integer_sequence<int, kLane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Permutation::get_source_lane(kLane, sizeof...(kLane))...);
#else
  return __builtin_shuffle(
      a, b, decltype(a < b){Permutation::get_source_lane(kLane, sizeof...(kLane))...});
#endif
}

template <class Permutation, class V>
IVTS_INLINE V shuffle(V a, V b) {
  return shuffle<Permutation>(a, b, std::make_integer_sequence<int, sizeof a / sizeof a[0]>{});
}

// Selects the even (kHalf = 0) or odd groups of kDistance lanes of both vectors, alternately.
template <int kDistance, int kHalf>
struct ButterflyPermutation {
  static constexpr int get_source_lane(int i, int lane_count) {
    return (i & ~kDistance) + kHalf * kDistance + (i & kDistance ? lane_count : 0);
  }
};

template <int kFirst>
struct DeinterleavePermutation {
  static constexpr int get_source_lane(int i, int) { return kFirst + 2 * i; }
};

// Only the last step crosses the halves of an AVX2 vector, which is slow.
template <int kDistance = 1, class V, int kSide>
IVTS_INLINE void transpose(V (&rows)[kSide]) {
  IVTS_UNROLL
  for (int i = 0; i < kSide / 2; ++i) {
    const int row = i + (i & -kDistance);
    const V upper = rows[row], lower = rows[row + kDistance];
    rows[row] = shuffle<ButterflyPermutation<kDistance, 0>>(upper, lower);
    rows[row + kDistance] = shuffle<ButterflyPermutation<kDistance, 1>>(upper, lower);
  }
  if constexpr (2 * kDistance < kSide) transpose<2 * kDistance>(rows);
}

// Reduces the lanes pairwise. `combine` must accept vectors of any width.
template <class T, int kCount = kLanes<T>, class Combine>
IVTS_INLINE T reduce(Vector<T, kCount> vector, Combine&& combine) {
  if constexpr (kCount == 2) {
    return combine(T(vector[0]), T(vector[1]));
  } else {
    Vector<T, kCount / 2> halves[2];
    memcpy(halves, &vector, sizeof vector);
    return reduce<T, kCount / 2>(combine(halves[0], halves[1]), combine);
  }
}

}  // namespace ivts::IVTS_ISA
