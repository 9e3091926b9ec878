// Expands bits to pixels. Consecutive rows and images form one contiguous span, so all stores but
// the first and last of a span are full and aligned, for any width.
#pragma once

#include <algorithm>

#include "bitmap.h"

namespace ivts::IVTS_ISA {

// Moves the part of a broadcast word that holds bit i to lane i, within each 128-bit half.
template <int kBytes>
struct BitSourcePermutation {
  static constexpr int get_source_lane(int i, int) {
    return i - i % (16 / kBytes) + i / (8 * kBytes);
  }
};

// Returns `one` in the lanes whose bit is set, and 0 in the others.
template <class Output>
IVTS_INLINE Vector<Output> expand_bits(uint64_t bits, Vector<Output> one) {
  using V = Vector<Output>;
#ifdef __AVX512F__
  if constexpr (sizeof(Output) == 1) return V(_mm512_maskz_mov_epi8(bits, __m512i(one)));
#endif
  V source, bit_masks;
  if constexpr (sizeof(Output) < 4) {
    source = V(splat<Vector<uint32_t>>(uint32_t(bits)));
    source = shuffle<BitSourcePermutation<sizeof(Output)>>(source, source);
  } else {
    source = splat<V>(Output(bits));
  }
#pragma GCC unroll 64
  for (int lane = 0; lane < kLanes<Output>; ++lane) {
    bit_masks[lane] = Output{1} << lane % (8 * sizeof(Output));
  }
  if constexpr (sizeof(Output) == 1) return min(V(source & bit_masks), one);  // `one` is 1
  return (source & bit_masks) == bit_masks ? one : V{};
}

template <class Output>
class BitUnpacker {
  static constexpr int kGroupSize = 64;  // pixels per store group

 public:
  BitUnpacker(int column_count, Output one, bool is_non_temporal)
      : column_count_(column_count),
        row_block_(column_count),
        one_(one),
        is_non_temporal_(is_non_temporal) {}
  BitUnpacker(const BitUnpacker&) = delete;
  ~BitUnpacker() {
    end_span();
    if (is_non_temporal_) fence_non_temporal_stores();
  }

  BitRowBlock& row_block() { return row_block_; }

  // Writes the first `row_count` rows of row_block() to `destination`.
  void write(Output* destination, int row_count) {
    if constexpr (sizeof(Output) == 1 && kLanes<Output> == kWordBits) {
      if (!is_non_temporal_ && column_count_ >= kWordBits) {
        return store_unaligned_rows(destination, row_count);
      }
    }
    if (destination != span_end_) begin_span(destination);
    span_end_ = destination + int64_t{row_count} * column_count_;
    is_non_temporal_ ? append_rows<true>(row_count) : append_rows<false>(row_count);
  }

 private:
  // The incomplete group.
  struct Cursor {
    Output *destination, *next_destination;
    uint64_t bits;
    int bit_count;
  };

  // If a word fills exactly one vector, aligning the bits costs more than unaligned stores.
  __attribute__((noinline)) void store_unaligned_rows(Output* destination, int row_count) {
    const int64_t column_count = column_count_, last_column = column_count - kWordBits;
    const int64_t last_word = last_column / kWordBits * kWordBits;
    const auto one = splat<Vector<Output>>(one_);
    const uint32_t* words = row_block_.get_words(0);
    for (int row = 0; row < row_count; ++row, ++words, destination += column_count) {
#pragma GCC unroll 2
      for (int64_t column = 0; column < last_column; column += kWordBits) {
        store(destination + column, expand_bits<Output>(words[column], one));
      }
      const uint64_t tail_bits = words[last_word] | uint64_t{words[last_word + kWordBits]}
                                                        << kWordBits;
      store(destination + last_column,
            expand_bits<Output>(tail_bits >> (last_column - last_word), one));
    }
  }

  template <bool kIsNonTemporal>
  __attribute__((noinline)) void append_rows(int row_count) {
    const int full_group_count = (column_count_ - 1) / kGroupSize,
              tail_size = column_count_ - full_group_count * kGroupSize;
    const uint64_t tail_mask = ~uint64_t{0} >> (kGroupSize - tail_size);
    // Local copies, which byte stores cannot alias.
    const auto one = splat<Vector<Output>>(one_);
    Cursor cursor = cursor_;
    const auto flush_group = [&](uint64_t bits) __attribute__((always_inline)) {
      store_group<kIsNonTemporal>(cursor.destination, cursor.bits | bits << cursor.bit_count, one);
      cursor = {cursor.next_destination, cursor.next_destination + kGroupSize,
                bits >> 1 >> (kGroupSize - 1 - cursor.bit_count), cursor.bit_count};
    };
    const auto append_row = [&](auto get_row_bits) __attribute__((always_inline)) {
      for (int i = 0; i < full_group_count; ++i) flush_group(get_row_bits(i));
      const uint64_t tail_bits = get_row_bits(full_group_count) & tail_mask;
      if (cursor.bit_count + tail_size >= kGroupSize) {
        flush_group(tail_bits);
      } else {
        cursor.bits |= tail_bits << cursor.bit_count;
      }
      cursor.bit_count = unsigned(cursor.bit_count + tail_size) % kGroupSize;
    };
    row_block_.for_each_row(row_count, append_row);
    cursor_ = cursor;
  }

  template <bool kIsNonTemporal>
  static IVTS_INLINE void store_group(Output* destination, uint64_t bits, Vector<Output> one) {
    IVTS_UNROLL
    for (int first = 0; first < kGroupSize; first += kLanes<Output>) {
      const Vector<Output> pixels = expand_bits<Output>(bits >> first, one);
      kIsNonTemporal ? store_non_temporal(destination + first, pixels)
                     : store(destination + first, pixels);
    }
  }

  // The first group may overlap another thread's pixels, so it is buffered until end_span.
  void begin_span(Output* destination) {
    end_span();
    head_padding_ = int(uintptr_t(destination) / sizeof(Output) % kGroupSize);
    span_begin_ = destination;
    cursor_ = {first_group_, destination + (kGroupSize - head_padding_), 0, head_padding_};
  }

  __attribute__((noinline)) void end_span() {
    if (span_begin_ == span_end_) return;
    Output last_group[kGroupSize];
    const bool is_first = cursor_.destination == first_group_;
    store_group<false>(is_first ? first_group_ : last_group, cursor_.bits,
                       splat<Vector<Output>>(one_));
    std::copy_n(first_group_ + head_padding_,
                min<int64_t>(kGroupSize - head_padding_, span_end_ - span_begin_), span_begin_);
    if (!is_first) std::copy_n(last_group, cursor_.bit_count, cursor_.destination);
  }

  alignas(kVectorBytes) Output first_group_[kGroupSize];
  const int column_count_;
  BitRowBlock row_block_;
  const Output one_;
  const bool is_non_temporal_;
  Output *span_begin_ = nullptr, *span_end_ = nullptr;
  int head_padding_ = 0;  // pixels of the first group before span_begin_
  Cursor cursor_{};
};

}  // namespace ivts::IVTS_ISA
