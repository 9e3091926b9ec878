// A histogram of the runs of set bits in sequences of words, with one sequence in each lane.
//
// A loop over the runs of each word would mispredict at nearly every word of a noisy image. So
// `add` has no data-dependent branch: it queues what remains to do, and `drain_queues` processes
// the queues with every lane in use. Runs of length 1 are skipped, as the caller can derive them.
#pragma once

#include "../hard/bitmap.h"

namespace ivts::IVTS_ISA {

using Words = BitBlock::Words;
using SignedWords = Vector<int32_t>;
constexpr int kWordLaneCount = BitBlock::kLaneCount;

// Stores the lanes where `mask` is set contiguously, and returns the new end. It may write a full
// vector.
IVTS_INLINE uint32_t* append_lanes(uint32_t* end, Words words, SignedWords mask) {
#if defined(__AVX512F__)
  const __mmask16 bits = _mm512_movepi32_mask(__m512i(mask));
  store(end, Words(_mm512_maskz_compress_epi32(bits, __m512i(words))));
  return end + __builtin_popcount(bits);
#elif defined(__AVX2__)
  const unsigned bits = _mm256_movemask_ps(__m256(mask));
  const __m256i order = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(kCompressTable.indices[bits]));
  store(end, Words(_mm256_permutevar8x32_epi32(__m256i(words), order)));
  return end + __builtin_popcountll(bits);
#else
  for (int lane = 0; lane < kWordLaneCount; ++lane) {
    *end = words[lane];
    end -= mask[lane];
  }
  return end;
#endif
}

IVTS_INLINE Words count_set_bits(Words words) {
  words -= words >> 1 & 0x55555555;
  words = (words & 0x33333333) + (words >> 2 & 0x33333333);
  return ((words + (words >> 4)) & 0x0f0f0f0f) * 0x01010101 >> 24;
}

class RunHistogram {
  static constexpr int kQueueCapacity = 1024, kExponentBias = 127, kMinLongLength = 4;

 public:
  explicit RunHistogram(int64_t* bins) : bins_(bins) {}
  RunHistogram(const RunHistogram&) = delete;
  ~RunHistogram() { drain_queues(); }

  // Appends get_words(i) to the sequences i, i + 1, ... for each vector of the `count` sequences.
  // open_lengths[i] is the length of the run that reaches the last bit of sequence i so far.
  template <class GetWords>
  IVTS_INLINE void add(uint32_t* open_lengths, int count, GetWords&& get_words) {
    if (max(lengths_end_ - lengths_, words_end_ - words_) + count > kQueueCapacity) drain_queues();
    uint32_t *lengths_end = lengths_end_, *words_end = words_end_;
    for (int i = 0; i < count; i += kWordLaneCount) {
      const Words bits = get_words(i), zeros = ~bits, incremented = bits + 1;
      const Words open_length = load(open_lengths + i);
      const SignedWords is_full = zeros == 0;

      // The head is the run from bit 0, which continues the open run.
      const Words length = open_length + (get_exponent(incremented & zeros) & 255) - kExponentBias;
      lengths_end = append_lanes(lengths_end, length, (SignedWords(length) > 1) & ~is_full);

      // The tail is the run up to bit 31. Isolating the top bits keeps the conversion from rounding
      // up, and a zero at bit 31 sets the sign, which makes the difference negative.
      const SignedWords top_exponent = SignedWords(get_exponent(zeros & ~(zeros >> 1)));
      const Words tail_length = Words(max(kExponentBias + 31 - top_exponent, SignedWords{}));
      store(open_lengths + i, is_full ? open_length + kWordBits : tail_length);

      // The other runs are queued without their last bit.
      Words inner = bits & incremented & ~0u >> (tail_length & 31);
      inner &= inner >> 1;
      words_end = append_lanes(words_end, inner, SignedWords(inner) > 0);
    }
    lengths_end_ = lengths_end, words_end_ = words_end;
  }

  // The maximum `count` of one call of `add`.
  static constexpr int kMaxCount = kQueueCapacity / 2;

 private:
  // The sign and exponent fields of float(int32_t(word)).
  static IVTS_INLINE Words get_exponent(Words words) {
    return Words(__builtin_convertvector(SignedWords(words), Vector<float>)) >> 23;
  }

  // Noise has mostly short runs, whose increments of one bin would wait for each other. This counts
  // those of the queued words in parallel, and removes the last bit of each run once per length.
  void count_short_runs() {
    Words run_counts[kMinLongLength - 2] = {};
    store(words_end_, Words{});
    uint32_t* words_end = words_;
    for (const uint32_t *words = words_, *end = words_end_; words < end; words += kWordLaneCount) {
      Words bits = load(words);
      IVTS_UNROLL
      for (Words& run_count : run_counts) {
        run_count += count_set_bits(bits & ~(bits << 1 | bits >> 1));
        bits &= bits >> 1;
      }
      words_end = append_lanes(words_end, bits, SignedWords(bits) > 0);
    }
    words_end_ = words_end;
    for (int length = 2; length < kMinLongLength; ++length) {
      const uint32_t count =
          reduce<uint32_t>(run_counts[length - 2], [](auto a, auto b) { return a + b; });
      if (count) bins_[length] += count;  // a short series has no such bin
    }
  }

  // Each pass counts the queued lengths, and then moves the lowest run of each word to that queue.
  __attribute__((noinline)) void drain_queues() {
    if (words_end_ != words_) count_short_runs();
    int64_t* const bins = bins_;
    const uint32_t* lengths_end = lengths_end_;
    for (int64_t word_count = words_end_ - words_;;) {
#pragma GCC unroll 4
      for (const uint32_t* length = lengths_; length < lengths_end; ++length) ++bins[*length];
      if (word_count == 0) break;
      store(words_ + word_count, Words{});
      uint32_t* words_end = words_;
      for (int64_t i = 0; i < word_count; i += kWordLaneCount) {
        const Words bits = load(words_ + i), lowest = bits & -bits, carried = bits + lowest;
        const Words bit_count = get_exponent(carried & ~bits) - get_exponent(lowest);
        store(lengths_ + i, bit_count + (kMinLongLength - 1));
        words_end = append_lanes(words_end, bits & carried, SignedWords(bits & carried) > 0);
      }
      lengths_end = lengths_ + word_count;
      word_count = words_end - words_;
    }
    lengths_end_ = lengths_, words_end_ = words_;
  }

  alignas(kVectorBytes) uint32_t lengths_[kQueueCapacity + kWordLaneCount];
  alignas(kVectorBytes) uint32_t words_[kQueueCapacity + kWordLaneCount];
  uint32_t *lengths_end_ = lengths_, *words_end_ = words_;
  int64_t* const bins_;
};

}  // namespace ivts::IVTS_ISA
