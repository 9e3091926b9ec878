// Derives the measures of one image from its counts, while those are in the cache.
// ivts_gpu/quantification/measures.py defines them, and has the pure-torch fallback.
#pragma once

#include <numeric>

#include "../../common/lines.h"

namespace ivts::IVTS_ISA {

struct LineSummary {
  double pixel_fraction, mean_length, max_length, entropy;
};

inline LineSummary summarize_lines(const int64_t* bins, int bin_count, int min_length) {
  int max_length = bin_count - 1;
  while (max_length > 0 && bins[max_length] == 0) --max_length;
  int64_t short_pixel_count = 0, pixel_count = 0, line_count = 0;
  for (int length = 1; length <= max_length; ++length) {
    (length < min_length ? short_pixel_count : pixel_count) += bins[length] * length;
    line_count += length < min_length ? 0 : bins[length];
  }
  if (line_count == 0) return {0, 0, double(max_length), 0};
  double entropy = 0;
  for (int length = min_length; length <= max_length; ++length) {
    if (bins[length] == 0) continue;
    const double probability = double(bins[length]) / double(line_count);
    entropy -= probability * std::log(probability);
  }
  return {double(pixel_count) / double(pixel_count + short_pixel_count),
          double(pixel_count) / double(line_count), double(max_length), entropy};
}

inline double compute_trend(const int64_t* recurrent, const int64_t* valid, int bin_count) {
  int64_t max_lag = bin_count - 1;
  while (max_lag > 0 && valid[max_lag] == 0) --max_lag;
  max_lag = max_lag * 9 / 10;
  int64_t lag_count = 0, lag_sum = 0;
  for (int64_t lag = 1; lag <= max_lag; ++lag) {
    if (valid[lag]) ++lag_count, lag_sum += lag;
  }
  if (lag_count < 2) return 0;
  const double mean_lag = double(lag_sum) / double(lag_count);
  double covariance = 0, variance = 0;
  for (int64_t lag = 1; lag <= max_lag; ++lag) {
    if (valid[lag] == 0) continue;
    const double deviation = double(lag) - mean_lag;
    covariance += double(recurrent[lag]) / double(valid[lag]) * deviation;
    variance += deviation * deviation;
  }
  return covariance / variance;
}

inline int64_t sum_bins(LineCounts counts, int64_t image_index, CountKind kind) {
  const int64_t* const bins = counts.get_bins(image_index, kind);
  return std::accumulate(bins, bins + counts.bin_count, int64_t{0});
}

inline void store_measures(LineCounts counts, int64_t image_index, LineMeasures measures) {
  const auto get_bins = [&](CountKind kind) { return counts.get_bins(image_index, kind); };
  const auto summarize = [&](CountKind kind, int min_length) {
    return summarize_lines(get_bins(kind), counts.bin_count, min_length);
  };
  const LineSummary diagonal = summarize(CountKind::kDiagonalLines, measures.min_diagonal_length);
  const LineSummary vertical = summarize(CountKind::kVerticalLines, measures.min_vertical_length);
  const LineSummary white = summarize(CountKind::kWhiteLines, 1);
  const double values[] = {double(sum_bins(counts, image_index, CountKind::kRecurrentPixels)) /
                               double(sum_bins(counts, image_index, CountKind::kValidPixels)),
                           diagonal.pixel_fraction,
                           diagonal.mean_length,
                           diagonal.max_length,
                           1 / diagonal.max_length,
                           diagonal.entropy,
                           vertical.pixel_fraction,
                           vertical.mean_length,
                           vertical.max_length,
                           vertical.entropy,
                           white.mean_length,
                           white.max_length,
                           white.entropy,
                           compute_trend(get_bins(CountKind::kRecurrentPixels),
                                         get_bins(CountKind::kValidPixels), counts.bin_count)};
  std::copy(std::begin(values), std::end(values), measures.data + image_index * std::size(values));
}

}  // namespace ivts::IVTS_ISA
