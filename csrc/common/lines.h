// The integer counts from which recurrence quantification derives its measures. Every backend
// returns the same counts, and none stores the image.
//
// The images are the hard images of a KernelParams, at full size. Each pixel (row, column) is
//   - invalid, if |row − column| < params.theiler_window, or if the trajectory of its row or of its
//     column has a non-finite bound in any joint variable;
//   - recurrent, if it is valid and the hard image is 1;
//   - non-recurrent otherwise.
//
// A line is a maximal run of pixels of one state. A pixel of another state ends it, and so does the
// border of the image. Lines of length 1 count: minimum lengths are applied to the histograms.
//
// The counts describe the complete image, so a kernel that scans one triangle of a symmetric image
// adds 2 for each diagonal line, and for each pixel of a lag above 0.
#pragma once

#include "params.h"

namespace ivts {

// ivts_gpu/quantification/counts.py defines this enum with the same values.
enum class CountKind {
  // Bin l counts the lines of length l, and bin 0 stays 0.
  kDiagonalLines,  // recurrent, along (row + 1, column + 1); on the main diagonal only if is_cross
  kVerticalLines,  // recurrent, along (row + 1, column); these cross the main diagonal
  kWhiteLines,     // non-recurrent, along (row + 1, column): the recurrence times
  // Bin l counts the pixels with |row − column| = l, also for l = 0.
  kRecurrentPixels,
  kValidPixels,
};
constexpr int kCountKindCount = 5;

// A contiguous array (image_count, kCountKindCount, bin_count), in the order of get_image_index.
// The caller fills it with zeros, and a kernel adds to it in any order.
//
// The lengths of the vertical lines add up to the recurrent pixels, and those of the white lines to
// the other valid pixels. So bin 1, where noise would make atomics contend, can be derived last.
struct LineCounts {
  int64_t* data;
  int bin_count;  // max(row_count, column_count) + 1

  IVTS_INLINE int64_t* get_bins(int64_t image_index, CountKind kind) const {
    return data + (image_index * kCountKindCount + int(kind)) * bin_count;
  }
};

// The second output of the CPU kernel: a contiguous array (image_count, 14) in the order of
// MEASURE_NAMES. On a GPU, torch derives the measures from the counts.
struct LineMeasures {
  double* data;
  int min_diagonal_length, min_vertical_length;
};

}  // namespace ivts
