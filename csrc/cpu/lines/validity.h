// The valid pixels of one image, as common/lines.h defines them.
#pragma once

#include <vector>

#include "../../common/pooling.h"
#include "../simd/aligned_buffer.h"
#include "histogram.h"

namespace ivts::IVTS_ISA {

template <class Real>
class ValidityMask {
 public:
  explicit ValidityMask(const KernelParams<Real>& params)
      : params_(params),
        row_words_(ceil_div(params.row_count, kWordBits)),
        column_words_(1, params.column_count, 0, 3 * kWordBits) {}

  void load_series(ImageIndex image) {
    find_valid_ranges(image, false, row_ranges_);
    if (params_.is_cross) find_valid_ranges(image, true, other_ranges_);
    std::fill(row_words_.begin(), row_words_.end(), 0);
    for (const Range rows : row_ranges_) {
      for (int top = rows.begin / kWordBits * kWordBits; top < rows.end; top += kWordBits) {
        const int first = max(rows.begin - top, 0), end = min(rows.end - top, kWordBits);
        row_words_[top / kWordBits] |= uint32_t((uint64_t{1} << end) - (uint64_t{1} << first));
      }
    }
    std::fill_n(column_words_[0], params_.column_count, 0);
    for (const Range columns : get_column_ranges()) {
      std::fill_n(column_words_[0] + columns.begin, columns.size(), ~0u);
    }
  }

  // Returns get_words(column): the pixels without a missing value in the 32 rows from `top`, for a
  // vector of columns. They are 0 outside the image, for 3 · kWordBits columns on each side.
  IVTS_INLINE auto get_present_words(int top) const {
    return [row_word = row_words_[top / kWordBits], column_words = column_words_[0]](int column) {
      return load(column_words + column) & row_word;
    };
  }

  bool intersects_theiler_window(int top, Range columns) const {
    const int window = params_.theiler_window;
    return window > 0 && columns.begin - top - kWordBits < window && top - columns.end < window;
  }

  // Returns the pixels in the Theiler window, in the 32 rows from `top` of a vector of columns.
  IVTS_INLINE Words get_theiler_words(int top, int column) const {
    const auto get_lower_bits = [](SignedWords count) {
      return count >= kWordBits ? ~Words{} : (1u << (Words(max(count, SignedWords{})) & 31)) - 1;
    };
    const SignedWords diagonal_row = make_iota<float>() + (column - top);
    return get_lower_bits(diagonal_row + params_.theiler_window) &
           ~get_lower_bits(diagonal_row - params_.theiler_window + 1);
  }

  // Adds the valid pixels at each lag to `bins`.
  //
  // The pixels on each diagonal of a rectangle form a trapezoid, whose second differences have four
  // terms. So the work depends on the number of gaps, and not on the number of pixels.
  void count_pixels_by_lag(int64_t* bins) {
    const int row_count = params_.row_count, column_count = params_.column_count;
    differences_.assign(size_t(row_count) + column_count + 1, 0);
    int64_t* const differences = differences_.data() + row_count;
    for (const Range rows : row_ranges_) {
      throw_if_cancelled(params_);
      for (const Range columns : get_column_ranges()) {
        ++differences[columns.begin - rows.end], --differences[columns.begin - rows.begin];
        --differences[columns.end - rows.end], ++differences[columns.end - rows.begin];
      }
    }
    int64_t slope = 0, pixel_count = 0;
    for (int offset = 1 - row_count; offset < column_count; ++offset) {
      slope += differences[offset - 1];
      pixel_count += slope;
      if (!params_.is_in_theiler_window(offset)) bins[std::abs(offset)] += pixel_count;
    }
  }

 private:
  const std::vector<Range>& get_column_ranges() const {
    return params_.is_cross ? other_ranges_ : row_ranges_;
  }

  // Finds the maximal ranges of trajectories whose bounds are all finite.
  void find_valid_ranges(ImageIndex image, bool is_other, std::vector<Range>& ranges) {
    const int count = is_other ? params_.column_count : params_.row_count;
    is_missing_.assign(count, false);
    for (int i = 0; i < params_.joint_variable_count(); ++i) {
      const Real* const series = is_other
                                     ? params_.get_column_series(image.sample, image.variable + i)
                                     : params_.get_row_series(image.sample, image.variable + i);
      for (int lag = 0; lag < params_.dimension; ++lag) {
        const Real* const bounds = series + int64_t{2} * lag * params_.time_delay;
        uint32_t* const is_missing = is_missing_.data();
        for (int64_t time = 0; time < count; ++time) {
          is_missing[time] |= std::isnan(bounds[2 * time] * 0 + bounds[2 * time + 1] * 0);
        }
      }
    }
    ranges.clear();
    const auto first = is_missing_.begin(), last = is_missing_.end();
    for (auto end = first, begin = std::find(first, last, 0u); begin != last;
         begin = std::find(end, last, 0u)) {
      end = std::find(begin, last, 1u);
      ranges.push_back({int(begin - first), int(end - first)});
    }
  }

  const KernelParams<Real>& params_;
  std::vector<Range> row_ranges_, other_ranges_;
  std::vector<uint32_t> row_words_;         // one bit for each row
  AlignedBuffer2D<uint32_t> column_words_;  // all bits for each column
  std::vector<uint32_t> is_missing_;
  std::vector<int64_t> differences_;
};

}  // namespace ivts::IVTS_ISA
