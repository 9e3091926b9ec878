// The forward pass of unpooled hard images: computes bitmaps, which stay in cache, then writes each
// output pixel once.
#pragma once

#include "../../common/dtypes.h"
#include "bit_packed_kernel.h"
#include "bit_unpacker.h"
#include "small_image_kernel.h"

namespace ivts::IVTS_ISA {

// `Output` is the unsigned integer of the output's itemsize, and `one` the bit pattern of 1 in its
// dtype.
template <class Real, class Output>
class HardForward {
  static constexpr int kMaxCrossBandHeight = 8 * kWordBits;

 public:
  HardForward(const KernelParams<Real>& params, Output* output, Output one, bool is_non_temporal,
              int thread_count)
      : params_(params),
        output_(output),
        one_(one),
        is_non_temporal_(is_non_temporal),
        thread_count_(thread_count),
        channel_count_(count_fused_channels(params)),
        series_count_(params.image_count() / channel_count_),
        partition_(RowPartition::partition_for_threads(series_count_, params.row_count, kWordBits,
                                                       thread_count)) {
    if (params.is_cross) {
      partition_ = RowPartition(params.row_count, min(partition_.band_height, kMaxCrossBandHeight));
    }
  }

  void run() const {
    if (SmallImageKernel<Real>::is_supported(params_)) return run_small_images();
    params_.is_cross || partition_.band_count == 1 ? run_with_private_bitmaps()
                                                   : run_with_shared_bitmaps();
  }

 private:
  void run_small_images() const {
    const int pixel_count = params_.row_count * params_.column_count;
    parallel_for(ceil_div<int64_t>(series_count_, kWordBits), thread_count_, [&] {
      return [&, kernel = std::make_unique<SmallImageKernel<Real>>(params_),
              unpacker = make_unpacker(pixel_count)](int64_t task_index) {
        const int64_t first_image_index = task_index * kWordBits;
        const int image_count = int(min<int64_t>(series_count_ - first_image_index, kWordBits));
        kernel->compute(first_image_index, image_count, unpacker->row_block());
        unpacker->write(output_ + first_image_index * pixel_count, image_count);
      };
    });
  }

  void run_with_private_bitmaps() const {
    parallel_for(series_count_ * partition_.band_count, thread_count_, [&] {
      return [&, kernel = BitPackedKernel<Real>(params_, partition_),
              private_bitmaps = allocate_bitmaps(1, partition_.band_height),
              unpacker = make_unpacker(params_.column_count)](int64_t task_index) mutable {
        kernel.compute(task_index, private_bitmaps.data());
        write_band(task_index, private_bitmaps.data(), *unpacker);
      };
    });
  }

  // The lower triangle of a band comes from the bands above it, so all bands are computed before
  // any is written.
  void run_with_shared_bitmaps() const {
    const std::vector<Bitmap> shared_bitmaps = allocate_bitmaps(series_count_, params_.row_count);
    const auto get_bitmaps = [&](int64_t task_index) {
      return &shared_bitmaps[task_index / partition_.band_count * channel_count_];
    };
    parallel_for(series_count_ * partition_.band_count, thread_count_, [&] {
      return [&, kernel = BitPackedKernel<Real>(params_, partition_)](int64_t task_index) mutable {
        kernel.compute(task_index, get_bitmaps(task_index));
      };
    });
    parallel_for(series_count_ * partition_.band_count, thread_count_, [&] {
      return [&, unpacker = make_unpacker(params_.column_count)](int64_t task_index) {
        write_band(task_index, get_bitmaps(task_index), *unpacker);
      };
    });
  }

  std::vector<Bitmap> allocate_bitmaps(int64_t series_count, int row_count) const {
    std::vector<Bitmap> bitmaps;
    for (int64_t i = 0; i < series_count * channel_count_; ++i) {
      bitmaps.emplace_back(row_count, params_.column_count, !params_.is_cross);
    }
    return bitmaps;
  }

  auto make_unpacker(int column_count) const {
    return std::make_unique<BitUnpacker<Output>>(column_count, one_, is_non_temporal_);
  }

  void write_band(int64_t task_index, const Bitmap* bitmaps, BitUnpacker<Output>& unpacker) const {
    const Range band = partition_[task_index];
    const int64_t first_image_index =
        get_first_image_index(params_, partition_, channel_count_, task_index);
    for (int channel = 0; channel < channel_count_; ++channel) {
      for (int top = band.begin; top < band.end; top += kWordBits) {
        bitmaps[channel].extract_row_block(params_.is_cross ? top - band.begin : top,
                                           unpacker.row_block());
        unpacker.write(output_ + get_row_offset(params_, first_image_index, channel, top),
                       min(band.end - top, kWordBits));
      }
    }
  }

  const KernelParams<Real>& params_;
  Output* const output_;
  const Output one_;
  const bool is_non_temporal_;
  const int thread_count_, channel_count_;
  const int64_t series_count_;
  RowPartition partition_;
};

template <class Real>
void run_hard_forward(const KernelParams<Real>& params, OutputBuffer output, bool is_non_temporal,
                      int thread_count) {
  dispatch_dtype(output, [&](auto* pixels) {
    using Output = Unsigned<sizeof *pixels>;
    const std::remove_pointer_t<decltype(pixels)> one(1.f);
    Output* const bits = reinterpret_cast<Output*>(pixels);
    HardForward<Real, Output>(params, bits, bit_cast<Output>(one), is_non_temporal, thread_count)
        .run();
  });
}

}  // namespace ivts::IVTS_ISA
