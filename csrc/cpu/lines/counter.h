// The line counts of common/lines.h, in memory linear in the length of the series.
#pragma once

#include "scanner.h"

namespace ivts::IVTS_ISA {

constexpr int kLineBandHeight = 8 * kWordBits;

// Counts the lines of one series at a time, for all its fused channels. In each round, the threads
// compute some bands, and then each scans its part of the columns and diagonals of all of them.
template <class Real>
class LineCounter {
  static constexpr int kMaxWidth = LineScanner<Real>::kMaxWidth;

 public:
  LineCounter(const KernelParams<Real>& params, LineCounts counts, LineMeasures measures,
              int thread_count)
      : params_(params),
        counts_(counts),
        measures_(measures),
        channel_count_(count_fused_channels(params)),
        thread_count_(min(thread_count, ceil_div(params.row_count, kLineBandHeight))),
        validity_(params),
        private_counts_(size_t(thread_count_ - 1) * channel_count_ * kCountKindCount *
                        counts.bin_count) {
    for (int i = 0; i < choose_band_count(); ++i) {
      bands_.emplace_back(params, min(kLineBandHeight, params.row_count));
    }
    for (int channel = 0; channel < channel_count_; ++channel) {
      scanners_.emplace_back(params, validity_, channel);
    }
  }
  LineCounter(const LineCounter&) = delete;

  void operator()(int64_t series_index) {
    first_image_index_ = get_first_image_index(params_, {1, 1}, channel_count_, series_index);
    const ImageIndex image = params_.get_image_index(first_image_index_);
    validity_.load_series(image);
    const int round_height = int(bands_.size()) * kLineBandHeight;
    for (int top = 0; top < params_.row_count; top += round_height) {
      const Range rows{top, min(top + round_height, params_.row_count)};
      compute_bands(image, rows);
      scan_bands(rows);
    }
    merge_private_counts();

    int64_t* const valid = counts_.get_bins(first_image_index_, CountKind::kValidPixels);
    validity_.count_pixels_by_lag(valid);
    for (int channel = 0; channel < channel_count_; ++channel) {
      const int64_t index = get_image_index(channel);
      if (channel > 0) {
        std::copy_n(valid, counts_.bin_count, counts_.get_bins(index, CountKind::kValidPixels));
      }
      scanners_[channel].finish(counts_, index);
      store_measures(counts_, index, measures_);
    }
  }

 private:
  // Each round has two barriers, which cost a time slice on a busy machine. So a thread takes
  // several bands in each round, if their bitmaps fit in its part of the cache.
  int choose_band_count() const {
    constexpr int64_t kMaxBitsPerThread = 8 * (4 << 20);
    if (thread_count_ == 1) return 1;
    const int64_t band_bits = int64_t{kLineBandHeight} * params_.column_count * channel_count_;
    return int(min<int64_t>(thread_count_ * max<int64_t>(kMaxBitsPerThread / band_bits, 1),
                            ceil_div(params_.row_count, kLineBandHeight)));
  }

  int64_t get_image_index(int channel) const {
    return first_image_index_ + int64_t{channel} * params_.images_per_channel();
  }

  void compute_bands(ImageIndex image, Range rows) {
    parallel_for(ceil_div(rows.size(), kLineBandHeight), thread_count_, [&] {
      return [&](int64_t band_index) {
        const int top = rows.begin + int(band_index) * kLineBandHeight;
        bands_[band_index].compute(image, {top, min(top + kLineBandHeight, rows.end)});
      };
    });
  }

  void scan_bands(Range rows) {
    std::atomic<int> worker_count{0};
    const int part_count = thread_count_ > 1 ? ceil_div(rows.size(), kWordBits) : 1;
    parallel_for(part_count, thread_count_, [&] {
      return [&, worker_index = worker_count++](int64_t part_index) {
        for (int channel = 0; channel < channel_count_; ++channel) {
          throw_if_cancelled(params_);
          LineHistograms histograms(worker_index ? get_private_counts(worker_index) : counts_,
                                    worker_index ? channel : get_image_index(channel));
          scan_part(scanners_[channel], rows, int(part_index), part_count, histograms);
        }
      };
    });
  }

  __attribute__((noinline)) void scan_part(const LineScanner<Real>& scanner, Range rows,
                                           int part_index, int part_count,
                                           LineHistograms& histograms) const {
    const auto get_band = [&](int top) -> const BitBand<Real>& {
      return bands_[(top - rows.begin) / kLineBandHeight];
    };
    // The parts take turns at the slices of `range`.
    const auto for_each_slice = [&](Range range, int width, auto&& callback) {
      for (int64_t begin = range.begin + part_index * width; begin < range.end;
           begin += part_count * width) {
        callback(Range{int(begin), int(min<int64_t>(begin + width, range.end))});
      }
    };
    const auto scan_columns = [&](Range columns, int bottom) {
      for (int top = rows.begin; top < bottom; top += kWordBits) {
        scanner.scan_columns(get_band(top), top, columns, histograms);
      }
    };

    if (!params_.is_cross) {
      for_each_slice(rows, kWordBits, [&](Range columns) {
        scan_columns(columns, columns.begin);
        scanner.scan_lower_triangle(get_band(columns.begin), columns.begin, histograms);
      });
    }
    for_each_slice({params_.is_cross ? 0 : rows.end, params_.column_count}, kMaxWidth,
                   [&](Range columns) { scan_columns(columns, rows.end); });
    const int min_offset = params_.is_cross ? -round_up(rows.end, kWordBits) : 0;
    for_each_slice({min_offset, params_.column_count - rows.begin}, kMaxWidth, [&](Range offsets) {
      for (int top = rows.begin; top < rows.end; top += kWordBits) {
        scanner.scan_diagonals(get_band(top), top, offsets, histograms);
      }
    });
  }

  // Worker 0 adds to counts_, and each other worker to its own counts, with an image per channel.
  LineCounts get_private_counts(int worker_index) {
    const LineCounts all{private_counts_.data(), counts_.bin_count};
    return {all.get_bins(int64_t{worker_index - 1} * channel_count_, CountKind{}), all.bin_count};
  }

  void merge_private_counts() {
    for (int worker_index = 1; worker_index < thread_count_; ++worker_index) {
      for (int channel = 0; channel < channel_count_; ++channel) {
        int64_t* const source = get_private_counts(worker_index).get_bins(channel, CountKind{});
        int64_t* const destination = counts_.get_bins(get_image_index(channel), CountKind{});
        for (int64_t i = 0; i < int64_t{kCountKindCount} * counts_.bin_count; ++i) {
          destination[i] += std::exchange(source[i], 0);
        }
      }
    }
  }

  const KernelParams<Real>& params_;
  const LineCounts counts_;
  const LineMeasures measures_;
  const int channel_count_, thread_count_;
  ValidityMask<Real> validity_;
  std::vector<BitBand<Real>> bands_;         // of one round
  std::vector<LineScanner<Real>> scanners_;  // one for each fused channel
  std::vector<int64_t> private_counts_;
  int64_t first_image_index_ = 0;
};

template <class Real>
void run_line_counts(const KernelParams<Real>& params, LineCounts counts, LineMeasures measures,
                     int thread_count) {
  const int64_t series_count = params.image_count() / count_fused_channels(params);
  // A few long series balance the threads only if the threads work together on each.
  const bool is_cooperative =
      series_count < 4 * thread_count && params.row_count > series_count * kLineBandHeight;
  parallel_for(series_count, is_cooperative ? 1 : thread_count, [&] {
    return LineCounter<Real>(params, counts, measures, is_cooperative ? thread_count : 1);
  });
}

}  // namespace ivts::IVTS_ISA
