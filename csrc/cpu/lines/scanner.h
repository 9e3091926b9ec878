// Counts the lines of one image, from its bands in top-down order.
//
// Every column and every diagonal is a sequence of words, with the length of its open run as its
// only state. So threads can scan disjoint columns and diagonals of the same bands.
#pragma once

#include "band.h"
#include "measures.h"
#include "validity.h"

namespace ivts::IVTS_ISA {

// The histograms that one thread adds to.
struct LineHistograms {
  RunHistogram diagonal, vertical, white;

  LineHistograms(LineCounts counts, int64_t image_index)
      : diagonal(counts.get_bins(image_index, CountKind::kDiagonalLines)),
        vertical(counts.get_bins(image_index, CountKind::kVerticalLines)),
        white(counts.get_bins(image_index, CountKind::kWhiteLines)) {}
};

// A diagonal is identified by its offset, column − row. Only the upper triangle of a symmetric
// image is computed: it has the offsets from 0, and its rows continue the columns.
template <class Real>
class LineScanner {
 public:
  static constexpr int kMaxWidth = RunHistogram::kMaxCount;  // of the columns or offsets of a call

  LineScanner(const KernelParams<Real>& params, const ValidityMask<Real>& validity, int channel)
      : params_(params),
        validity_(validity),
        channel_(channel),
        width_(round_up(params.column_count, kWordBits)),
        min_offset_(params.is_cross ? -round_up(params.row_count, kWordBits) : 0),
        column_state_(2, width_, 0),
        diagonal_state_(2, width_ - min_offset_, 0) {}

  // Scans `columns` in the 32 rows from `top`, to the right of the diagonal block if symmetric.
  void scan_columns(const BitBand<Real>& band, int top, Range columns,
                    LineHistograms& histograms) const {
    scan_words(band.get_words(channel_, top, columns.begin), top, columns, histograms);
  }

  // Scans the 32 columns from `left` of a symmetric image, from row `left` to the last row.
  void scan_lower_triangle(const BitBand<Real>& band, int left, LineHistograms& histograms) const {
    const auto* blocks = reinterpret_cast<const BitBlock*>(band.get_words(channel_, left, left));
    for (int top = left; top < params_.row_count; top += kWordBits, ++blocks) {
      const BitBlock block = top == left ? blocks->symmetrize() : blocks->transpose();
      scan_words(reinterpret_cast<const uint32_t*>(&block), top, {left, left + kWordBits},
                 histograms);
    }
  }

  // Scans the diagonals with `offsets` in the 32 rows from `top`.
  void scan_diagonals(const BitBand<Real>& band, int top, Range offsets,
                      LineHistograms& histograms) const {
    const int first = max(offsets.begin, -top - kWordBits);
    const int count = min(offsets.end, params_.column_count - top) - first;
    if (count <= 0) return;
    alignas(kVectorBytes) uint32_t words[kMaxWidth + 2 * kWordBits];
    load_diagonal_words(band, top, top + first, count, words);
    const int window = params_.theiler_window;
    for (int offset = max(first, 1 - window); offset < min(first + count, window); ++offset) {
      words[offset - first] = 0;
    }

    uint32_t* const pixel_counts = get_pixel_counts() + first;
    for (int i = 0; i < count; i += kWordLaneCount) {
      store(pixel_counts + i, load(pixel_counts + i) + count_set_bits(load(words + i)));
    }
    if (!params_.is_cross && first == 0) words[0] = 0;
    histograms.diagonal.add(get_diagonal_lengths() + first, count,
                            [&](int i) { return load(words + i); });
  }

  // Completes the counts after all bands, and resets the state. The other counts must be zero,
  // except for the valid pixels and what the scans added.
  void finish(LineCounts counts, int64_t image_index) const {
    const auto get_bins = [&](CountKind kind) { return counts.get_bins(image_index, kind); };
    int64_t* const diagonal = get_bins(CountKind::kDiagonalLines);
    int64_t* const recurrent = get_bins(CountKind::kRecurrentPixels);
    close_runs(column_state_[0], width_, get_bins(CountKind::kVerticalLines));
    close_runs(column_state_[1], width_, get_bins(CountKind::kWhiteLines));
    close_runs(diagonal_state_[0], width_ - min_offset_, diagonal);
    for (int offset = params_.is_cross ? 1 - params_.row_count : 0; offset < params_.column_count;
         ++offset) {
      recurrent[std::abs(offset)] += std::exchange(get_pixel_counts()[offset], 0);
    }
    if (!params_.is_cross) {
      for (int bin = 1; bin < counts.bin_count; ++bin) diagonal[bin] *= 2, recurrent[bin] *= 2;
    }

    const auto derive_first_bin = [&](int64_t* bins, int64_t pixel_count) {
      for (int length = 2; length < counts.bin_count; ++length)
        pixel_count -= bins[length] * length;
      bins[1] = pixel_count;
    };
    const int64_t recurrent_count = sum_bins(counts, image_index, CountKind::kRecurrentPixels);
    derive_first_bin(diagonal, recurrent_count - (params_.is_cross ? 0 : recurrent[0]));
    derive_first_bin(get_bins(CountKind::kVerticalLines), recurrent_count);
    derive_first_bin(get_bins(CountKind::kWhiteLines),
                     sum_bins(counts, image_index, CountKind::kValidPixels) - recurrent_count);
  }

 private:
  uint32_t* get_diagonal_lengths() const { return diagonal_state_[0] - min_offset_; }
  uint32_t* get_pixel_counts() const { return diagonal_state_[1] - min_offset_; }

  IVTS_INLINE void scan_words(const uint32_t* words, int top, Range columns,
                              LineHistograms& histograms) const {
    const int left = columns.begin;
    const auto scan = [&](auto get_valid_words) __attribute__((always_inline)) {
      histograms.vertical.add(column_state_[0] + left, columns.size(),
                              [&](int i) { return load(words + i) & get_valid_words(left + i); });
      histograms.white.add(column_state_[1] + left, columns.size(),
                           [&](int i) { return ~load(words + i) & get_valid_words(left + i); });
    };
    const auto get_present_words = validity_.get_present_words(top);
    if (!validity_.intersects_theiler_window(top, columns)) return scan(get_present_words);
    scan([&](int column) {
      return get_present_words(column) & ~validity_.get_theiler_words(top, column);
    });
  }

  // Sets bit r of words[i] to the pixel (top + r, left + i + r), in log2(32) passes.
  IVTS_INLINE void load_diagonal_words(const BitBand<Real>& band, int top, int left, int count,
                                       uint32_t* words) const {
    const auto get_present_words = validity_.get_present_words(top);
    const int skipped_count = max(-left, 0), end = round_up(count, kWordLaneCount);
    const uint32_t* const source = band.get_words(channel_, top, left + skipped_count);
    std::fill_n(words, skipped_count, 0);
    for (int i = skipped_count; i < end + kWordBits; i += kWordLaneCount) {
      store(words + i, load(source + (i - skipped_count)) & get_present_words(left + i));
    }
    IVTS_UNROLL
    for (int shift = kWordBits / 2; shift > 0; shift /= 2) {
      const uint32_t keep_mask = ~0u / ((1u << shift) + 1);
      for (int i = 0; i < end + shift - 1; i += kWordLaneCount) {
        store(words + i, (load(words + i) & keep_mask) | (load(words + i + shift) & ~keep_mask));
      }
    }
  }

  static void close_runs(uint32_t* open_lengths, int count, int64_t* bins) {
    RunHistogram histogram(bins);
    for (int first = 0; first < count; first += kMaxWidth) {
      histogram.add(open_lengths + first, min(count - first, kMaxWidth),
                    [](int) { return Words{}; });
    }
  }

  const KernelParams<Real>& params_;
  const ValidityMask<Real>& validity_;
  const int channel_, width_, min_offset_;
  AlignedBuffer2D<uint32_t> column_state_;    // the open lengths of vertical and of white lines
  AlignedBuffer2D<uint32_t> diagonal_state_;  // the open lengths, and the recurrent pixel counts
};

}  // namespace ivts::IVTS_ISA
