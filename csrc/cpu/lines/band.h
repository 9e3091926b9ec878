// One band of rows of the hard images of a series, with a bitmap for each fused channel.
#pragma once

#include "../hard/bit_packed_kernel.h"

namespace ivts::IVTS_ISA {

template <class Real>
class BitBand {
 public:
  BitBand(const KernelParams<Real>& params, int height) : params_(params) {
    for (int channel = 0; channel < count_fused_channels(params); ++channel) {
      bitmaps_.emplace_back(height, params.column_count + 4 * kWordBits, false);
    }
  }

  // Computes `rows` of `image` and of the channels fused with it. BitPackedKernel would store all
  // of a symmetric image, so it is given the series from rows.begin on, and computes its first
  // band.
  void compute(ImageIndex image, Range rows) {
    KernelParams<Real> slice = select_series(image);
    top_ = rows.begin;
    left_ = params_.is_cross ? 0 : rows.begin;
    slice.row_count = params_.is_cross ? rows.size() : params_.row_count - top_;
    slice.column_count -= left_;
    slice.length += slice.row_count - params_.row_count;
    slice.other_length -= left_;

    const int64_t value_count = int64_t{2} * slice.length;
    row_series_.resize(slice.variable_count * value_count);
    for (int i = 0; i < slice.variable_count; ++i) {
      std::copy_n(params_.get_row_series(image.sample, image.variable + i) + int64_t{2} * top_,
                  value_count, &row_series_[i * value_count]);
    }
    slice.x = row_series_.data();
    slice.other =
        params_.is_cross ? params_.get_column_series(image.sample, image.variable) : slice.x;
    BitPackedKernel<Real>(slice, RowPartition(slice.row_count, rows.size()))
        .compute(0, bitmaps_.data());
  }

  // Returns the words of the 32 rows from `top`, from `column` on. Up to 3 · kWordBits columns past
  // the image are readable. Those pixels, and any below the diagonal if symmetric, are undefined.
  const uint32_t* get_words(int channel, int top, int column) const {
    return bitmaps_[channel].get_words(top - top_) + (column - left_);
  }

 private:
  // Returns the parameters of a batch that holds only the series of `image`.
  KernelParams<Real> select_series(ImageIndex image) const {
    KernelParams<Real> selected = params_;
    selected.sample_count = 1;
    selected.channel_count = int(bitmaps_.size());
    selected.variable_count = params_.joint_variable_count();
    selected.theiler_window = 0;
    const auto advance = [&](Operand<Real>& operand, int item) {
      operand.data += image.sample * operand.sample_stride +
                      image.channel * operand.channel_stride + item * operand.item_stride;
    };
    advance(selected.kernel, 0);
    advance(selected.threshold, image.variable);
    selected.metric_kind.values[0] = params_.metric_kind.at(0, image.channel, 0);
    return selected;
  }

  const KernelParams<Real>& params_;
  std::vector<Bitmap> bitmaps_;
  std::vector<Real> row_series_;
  int top_ = 0, left_ = 0;  // of the bitmaps, in the image
};

}  // namespace ivts::IVTS_ISA
