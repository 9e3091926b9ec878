// Squared distances between points whose two int16 coordinates share a 32-bit lane.
#pragma once

#include "vector.h"

namespace ivts::IVTS_ISA {

constexpr int kWordBits = 32;

// One lane for each bit of a word. Unsigned, because the lanes of padding may overflow.
struct WordLanes {
  static constexpr int kVectorCount = kWordBits / kLanes<int32_t>;
  Vector<uint32_t> vectors[kVectorCount];
};

template <class Combine>
IVTS_INLINE WordLanes combine(WordLanes a, const WordLanes& b, Combine&& combine_vectors) {
  IVTS_UNROLL
  for (int i = 0; i < a.kVectorCount; ++i) {
    a.vectors[i] = combine_vectors(a.vectors[i], b.vectors[i]);
  }
  return a;
}

#ifdef IVTS_INTRINSIC
constexpr bool kHasInt16Pairs = true;

// Returns the squared distances from 32 `pairs` to `pair`.
IVTS_INLINE WordLanes compute_pair_distances(const int32_t* pairs, int32_t pair) {
  using Register = Vector<long long>;
  WordLanes result;
  IVTS_UNROLL
  for (int i = 0; i < result.kVectorCount; ++i) {
    const Register difference = IVTS_INTRINSIC(sub_epi16)(
        IVTS_INTRINSIC(set1_epi32)(pair), Register(load(pairs + i * kLanes<int32_t>)));
    result.vectors[i] = Vector<uint32_t>(IVTS_INTRINSIC(madd_epi16)(difference, difference));
  }
  return result;
}

// Copies 32 pairs, permuted so that bit i of compare_with_band corresponds to source[i].
IVTS_INLINE void copy_in_packing_order(const int32_t* source, int32_t* destination) {
  IVTS_UNROLL
  for (int i = 0; i < 8; ++i) {
    const int source_index = kVectorBytes == 32 ? i / 2 + i % 2 * 4 : i;
    store(destination + 4 * i, load<int32_t, 4>(source + 4 * source_index));
  }
}

// Returns the bits of lanes < begin, and of lanes < begin + width. `width` must fit in int16.
IVTS_INLINE std::pair<uint32_t, uint32_t> compare_with_band(const WordLanes& lanes, int32_t begin,
                                                            int32_t width) {
#ifdef __AVX512F__
  const auto compare = [&](int32_t bound) {
    const __m512i bounds = _mm512_set1_epi32(bound);
    return _mm512_kunpackw(_mm512_cmplt_epi32_mask(__m512i(lanes.vectors[1]), bounds),
                           _mm512_cmplt_epi32_mask(__m512i(lanes.vectors[0]), bounds));
  };
  return {compare(begin), compare(begin + width)};
#else
  // Saturation preserves the sign.
  const auto pack = [&](int i) {
    return _mm256_packs_epi32(__m256i(lanes.vectors[i] - begin),
                              __m256i(lanes.vectors[i + 1] - begin));
  };
  const auto get_signs = [](__m256i low, __m256i high) {
    return uint32_t(_mm256_movemask_epi8(_mm256_packs_epi16(low, high)));
  };
  const __m256i low = pack(0), high = pack(2), widths = _mm256_set1_epi16(int16_t(width));
  return {get_signs(low, high),
          get_signs(_mm256_subs_epi16(low, widths), _mm256_subs_epi16(high, widths))};
#endif
}
#else
// Without an instruction that multiplies and adds pairs, floats are as fast.
constexpr bool kHasInt16Pairs = false;

WordLanes compute_pair_distances(const int32_t*, int32_t);
void copy_in_packing_order(const int32_t*, int32_t*);
std::pair<uint32_t, uint32_t> compare_with_band(const WordLanes&, int32_t, int32_t);
#endif

}  // namespace ivts::IVTS_ISA
