// A hard image at one bit per pixel, in blocks of 32 × 32.
//
// Kernels produce column-major words (32 rows of one column), so that each lane has its own word.
// Transposing a block gives row-major words. The untransposed block equals the row-major block at
// the mirrored position.
#pragma once

#include <memory>

#include "../simd/int16_pairs.h"

namespace ivts::IVTS_ISA {

template <int kDistance>
struct XorPermutation {
  static constexpr int get_source_lane(int i, int) { return i ^ kDistance; }
};

struct BitBlock {
  using Words = Vector<uint32_t>;
  static constexpr int kLaneCount = kLanes<uint32_t>, kVectorCount = kWordBits / kLaneCount;

  Words words[kVectorCount];

  // Swaps the off-diagonal quadrants, recursively.
  template <int kSide = kWordBits / 2>
  IVTS_INLINE BitBlock transpose() const {
    constexpr uint32_t kLeftMask = ~0u / ((1u << kSide) + 1);
    BitBlock swapped;
    IVTS_UNROLL
    for (int i = 0; i < kVectorCount; ++i) {
      const Words current = words[i], paired = words[i ^ kSide / kLaneCount];
      const Words permuted = shuffle<XorPermutation<kSide % kLaneCount>>(paired, paired);
      const Words lower_mask = Words(((make_iota<float>() + i * kLaneCount) & kSide) != 0);
      const Words keep_mask = lower_mask ^ kLeftMask;
      const Words shifted = permuted << (~lower_mask & kSide) >> (lower_mask & kSide);
      swapped.words[i] = (current & keep_mask) | (shifted & ~keep_mask);
    }
    if constexpr (kSide > 1) return swapped.transpose<kSide / 2>();
    return swapped;
  }

  // Completes a diagonal block, of which only the upper triangle is valid.
  IVTS_INLINE BitBlock symmetrize() const {
    BitBlock result = transpose();
    IVTS_UNROLL
    for (int i = 0; i < kVectorCount; ++i) {
      const Words left_mask = (1u << (Words(make_iota<float>()) + i * kLaneCount)) - 1;
      result.words[i] = (words[i] & left_mask) | (result.words[i] & ~left_mask);
    }
    return result;
  }
};

// 32 rows of an image, in row-major words.
class BitRowBlock {
 public:
  explicit BitRowBlock(int column_count)
      : blocks_(new BitBlock[ceil_div(column_count, kWordBits) + 1]()) {
  }  // words are read in pairs

  BitBlock& operator[](int index) { return blocks_[index]; }
  uint32_t* get_words(int block) { return reinterpret_cast<uint32_t*>(&blocks_[block]); }

  // Calls callback(get_row_bits), where get_row_bits(i) returns the 64 pixels from column 64·i.
  template <class Callback>
  IVTS_INLINE void for_each_row(int row_count, Callback&& callback) const {
    const uint32_t* const first = reinterpret_cast<const uint32_t*>(blocks_.get());
    for (const uint32_t* word = first; word < first + row_count; ++word) {
      callback([=](int64_t i) {
        return word[2 * i * kWordBits] | uint64_t{word[(2 * i + 1) * kWordBits]} << kWordBits;
      });
    }
  }

 private:
  std::unique_ptr<BitBlock[]> blocks_;
};

// A symmetric bitmap stores no blocks below the diagonal.
class Bitmap {
 public:
  Bitmap(int row_count, int column_count, bool is_symmetric)
      : blocks_per_row_(ceil_div(column_count, kWordBits)),
        is_symmetric_(is_symmetric),
        blocks_(
            new BitBlock[get_block_index(ceil_div(row_count, kWordBits) - 1, blocks_per_row_)]) {}

  // Returns the column-major words that contain `row`, one per column.
  uint32_t* get_words(unsigned row) const {
    return reinterpret_cast<uint32_t*>(&blocks_[get_block_index(row / kWordBits, 0)]);
  }

  // Fills the lower triangle of the diagonal block at row `top`.
  void complete_diagonal_block(unsigned top) const {
    BitBlock& block = blocks_[get_block_index(top / kWordBits, top / kWordBits)];
    block = block.symmetrize();
  }

  // Extracts the 32 rows from `top`. A symmetric bitmap must be complete down to those rows.
  __attribute__((noinline)) void extract_row_block(unsigned top, BitRowBlock& row_block) const {
    const int row = top / kWordBits;
    int column = 0;
    if (is_symmetric_) {
      for (; column <= row; ++column) row_block[column] = blocks_[get_block_index(column, row)];
    }
    for (; column < blocks_per_row_; ++column) {
      row_block[column] = blocks_[get_block_index(row, column)].transpose();
    }
  }

 private:
  int64_t get_block_index(int64_t row, int column) const {
    return row * blocks_per_row_ - (is_symmetric_ ? row * (row + 1) / 2 : 0) + column;
  }

  int blocks_per_row_;
  bool is_symmetric_;
  std::unique_ptr<BitBlock[]> blocks_;
};

}  // namespace ivts::IVTS_ISA
