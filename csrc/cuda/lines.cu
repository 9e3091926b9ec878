// The counts of common/lines.h. A block takes a band of columns or of diagonals, and moves down it
// one window of rows at a time: its threads compute the window's tiles into a bitmap, and then each
// scans one column or diagonal. Open lines stay in registers, so no line spans two blocks.
#include "../common/lines.h"
#include "tiles.cuh"

namespace ivts::cuda {

constexpr int kWordBits = 32, kWindowRows = kTileThreads, kWindowWords = kWindowRows / kWordBits;
constexpr int kWindowColumns = 2 * kWindowRows;  // a band of diagonals moves right as it descends
constexpr int kSharedBinCount = 1024;            // short lines are frequent, and would contend

// One launch scans the columns, or the diagonals on and above the main one.
struct LineScan {
  int slope;            // 0 for columns, 1 for diagonals
  int weight;           // of a diagonal above the main one: 2 if it stands for its mirror image
  int main_weight;      // of the main diagonal
  bool has_main_lines;  // if not, only the main diagonal's pixels count

  // A row of tiles covers this many diagonals completely.
  IVTS_INLINE int get_band_width() const { return kTileThreads - slope * kTileSide; }
};

struct alignas(16) LineBuffer {
  uint32_t recurrent_bits[kWindowWords][kWindowColumns];  // a word holds 32 rows of one column
  uint32_t valid_rows[kWindowWords], valid_columns[kWindowColumns / kWordBits];
  unsigned bins[2][kSharedBinCount];  // recurrent and white lines
};

// Finds the runs of set bits in consecutive words.
class RunScanner {
 public:
  // Calls add_line(length) for each run that ends in `bits`, whose bit 0 is `first_row`.
  template <class AddLine>
  __device__ __forceinline__ void scan_word(uint32_t bits, int first_row, AddLine&& add_line) {
    const uint32_t previous_bits = bits << 1 | last_bit_, starts = bits & ~previous_bits;
    const auto find_last_start = [&](uint32_t mask) {
      return mask ? first_row + kWordBits - 1 - __clz(mask) : start_row_;
    };
    IVTS_ROLLED
    for (uint32_t ends = ~bits & previous_bits; ends; ends &= ends - 1) {
      add_line(first_row + __ffs(ends) - 1 - find_last_start(starts & (ends ^ (ends - 1))));
    }
    start_row_ = find_last_start(starts);
    last_bit_ = bits >> (kWordBits - 1);
  }

 private:
  uint32_t last_bit_ = 0;
  int start_row_ = 0;
};

// Sets bit i of `words` if trajectory first + i exists and has no missing value.
template <class Real>
__device__ __forceinline__ void mark_valid_trajectories(const KernelParams<Real>& params,
                                                        const ImageParams<Real>& image, Axis axis,
                                                        int first, uint32_t* words) {
  const int index = first + threadIdx.x;
  const int length = axis == kRows ? params.length : params.other_length;
  const bool exists = index < (axis == kRows ? params.row_count : params.column_count);
  Real zero_or_nan = 0;
  IVTS_ROLLED
  for (int variable = 0; exists && variable < params.joint_variable_count(); ++variable) {
    IVTS_ROLLED
    for (int lag = 0; lag < params.dimension; ++lag) {
      const Real* bounds =
          image.series[axis] + 2 * (int64_t{variable} * length + index + lag * params.time_delay);
      zero_or_nan += bounds[0] * 0 + bounds[1] * 0;
    }
  }
  const uint32_t word = __ballot_sync(kFullWarpMask, exists && zero_or_nan == 0);
  if (threadIdx.x % kWarpSize == 0) words[threadIdx.x / kWarpSize] = word;
}

template <class Series>
__device__ __forceinline__ void compute_window_bits(const Series& series, int slope,
                                                    LineBuffer& buffer) {
  constexpr int kSide = kWindowRows / kTileSide;
  IVTS_ROLLED
  for (int index = threadIdx.x; index < kSide * kSide; index += blockDim.x) {
    const int top = index / kSide * kTileSide, left = index % kSide * kTileSide + slope * top;
    if (series.region.top + top >= series.params.row_count ||
        series.region.left + left >= series.params.column_count) {
      continue;
    }
    const uint64_t bits = compute_tile_bits<false>(series, {0, top, left});
    uint8_t* const bytes =
        reinterpret_cast<uint8_t*>(&buffer.recurrent_bits[top / kWordBits][left]);
    IVTS_UNROLL
    for (int column = 0; column < kTileSide; ++column) {
      bytes[4 * column + top % kWordBits / kTileSide] = uint8_t(bits >> 8 * column);
    }
  }
}

// 32 pixels of this thread's column or diagonal.
struct PixelWord {
  uint32_t recurrent, valid;
};

__device__ __forceinline__ PixelWord load_column_word(const LineBuffer& buffer, int word_index,
                                                      int diagonal_bit, int theiler_window) {
  const auto get_bits_from = [](int bit) { return __funnelshift_lc(0, ~0u, max(bit, 0)); };
  const uint32_t theiler_mask = get_bits_from(diagonal_bit - theiler_window + 1) &
                                ~get_bits_from(diagonal_bit + theiler_window);
  const int column = threadIdx.x;
  const bool is_valid = buffer.valid_columns[column / kWordBits] >> column % kWordBits & 1;
  const uint32_t valid = is_valid ? buffer.valid_rows[word_index] & ~theiler_mask : 0;
  return {buffer.recurrent_bits[word_index][column] & valid, valid};
}

__device__ __forceinline__ PixelWord load_diagonal_word(const LineBuffer& buffer, int word_index) {
  const int column = word_index * kWordBits + threadIdx.x;
  uint32_t bits = 0;
  IVTS_UNROLL
  for (int row = 0; row < kWordBits; ++row) {
    bits |= buffer.recurrent_bits[word_index][column + row] & 1u << row;
  }
  const uint32_t* const columns = buffer.valid_columns + column / kWordBits;
  const uint32_t valid =
      buffer.valid_rows[word_index] & __funnelshift_r(columns[0], columns[1], column);
  return {bits & valid, valid};
}

template <class Real>
__global__ void __launch_bounds__(kTileThreads, sizeof(Real) == 4 ? 2 : 3)
    lines_kernel(const __grid_constant__ KernelParams<Real> params,
                 const __grid_constant__ Plan plan, const LineScan scan, const LineCounts counts) {
  const Region band = plan.partition.get_region(blockIdx.x);
  LineBuffer& buffer = *get_shared_array<LineBuffer>(plan.buffer_offset);
  for (int bin = threadIdx.x; bin < kSharedBinCount; bin += blockDim.x) {
    buffer.bins[0][bin] = buffer.bins[1][bin] = 0;
  }
  StagedSeries<Real, HardPixelOp<Real>, true, true> series(params, plan, band);

  const int offset = band.left + threadIdx.x;  // the column, or the diagonal's column − row
  const bool is_active =
      int(threadIdx.x) < band.column_count && !(scan.slope && params.is_in_theiler_window(offset));
  const bool has_lines = !scan.slope || offset > 0 || scan.has_main_lines;
  const auto add_count = [&](CountKind kind, int bin, unsigned long long count) {
    int64_t* const address = counts.get_bins(band.first_image, kind) + bin;
    if (count) atomicAdd(reinterpret_cast<unsigned long long*>(address), count);
  };
  const auto add_lines = [&](int is_white, int length, unsigned count) {
    const CountKind kind = scan.slope ? CountKind::kDiagonalLines
                           : is_white ? CountKind::kWhiteLines
                                      : CountKind::kVerticalLines;
    add_count(kind, length, count * scan.weight);
  };
  const auto scan_word = [&](RunScanner& scanner, int is_white, uint32_t bits, int first_row) {
    scanner.scan_word(bits, first_row, [&](int length) {
      if (length >= kSharedBinCount) return add_lines(is_white, length, 1);
      atomicAdd(buffer.bins[is_white] + length, 1u);
    });
  };

  RunScanner recurrent_scanner, white_scanner;
  int recurrent_count = 0, valid_count = 0;
  const int end_row =
      min(params.row_count, scan.slope ? params.column_count - band.left : INT32_MAX);
  // The row at end_row is invalid, which ends the open lines.
  IVTS_ROLLED
  for (int top = 0; top <= end_row; top += kWindowRows) {
    const int left = band.left + scan.slope * top;
    series.region.top = top, series.region.left = left;
    series.load_region();
    mark_valid_trajectories(params, series.get_image(0), kRows, top, buffer.valid_rows);
    IVTS_ROLLED
    for (int part = 0; part <= scan.slope; ++part) {
      mark_valid_trajectories(params, series.get_image(0), kColumns, left + part * kTileThreads,
                              buffer.valid_columns + part * kWindowWords);
    }
    __syncthreads();
    compute_window_bits(series, scan.slope, buffer);
    __syncthreads();

    IVTS_ROLLED
    for (int word_index = 0; is_active && word_index < kWindowWords; ++word_index) {
      const int row = top + word_index * kWordBits;
      const PixelWord word =
          scan.slope ? load_diagonal_word(buffer, word_index)
                     : load_column_word(buffer, word_index, offset - row, params.theiler_window);
      recurrent_count += __popc(word.recurrent), valid_count += __popc(word.valid);
      if (has_lines) scan_word(recurrent_scanner, 0, word.recurrent, row);
      if (!scan.slope) scan_word(white_scanner, 1, word.valid & ~word.recurrent, row);
    }
    __syncthreads();
    for (int is_white = 0; is_white <= !scan.slope; ++is_white) {
      IVTS_ROLLED
      for (int bin = threadIdx.x; bin < kSharedBinCount; bin += blockDim.x) {
        add_lines(is_white, bin, buffer.bins[is_white][bin]);
        buffer.bins[is_white][bin] = 0;
      }
    }
  }

  if (!scan.slope) return;
  const unsigned long long weight = offset > 0 ? scan.weight : scan.main_weight;
  add_count(CountKind::kRecurrentPixels, offset, weight * recurrent_count);
  add_count(CountKind::kValidPixels, offset, weight * valid_count);
}

template <class Real>
void launch_scan(const KernelParams<Real>& params, LineScan scan, LineCounts counts,
                 StreamContext context) {
  const Plan plan =
      choose_plan<Real, HardPixelOp<Real>, true>(params, context, kMaxRegionSide, [&](int) {
        return RegionRequest{{params.image_count(),
                              {params.row_count, params.column_count},
                              {params.row_count, scan.get_band_width()},
                              false},
                             {kWindowRows, kWindowRows * (1 + scan.slope)},
                             kTileThreads,
                             1,
                             0,
                             sizeof(LineBuffer)};
      });
  launch_kernel(lines_kernel<Real>, plan.get_launch_config(kTileThreads), context, params, plan,
                scan, counts);
}

template <class Real>
void launch_line_counts(const KernelParams<Real>& params, LineCounts counts,
                        StreamContext context) {
  launch_scan(params, {0, 1, 0, false}, counts, context);
  launch_scan(params, {1, params.is_cross ? 1 : 2, 1, params.is_cross}, counts, context);
  if (!params.is_cross) return;
  // The diagonals below the main one are those above it in the transposed image.
  KernelParams<Real> transposed = params;
  std::swap(transposed.x, transposed.other);
  std::swap(transposed.length, transposed.other_length);
  std::swap(transposed.row_count, transposed.column_count);
  launch_scan(transposed, {1, 1, 0, false}, counts, context);
}

template void launch_line_counts(const KernelParams<float>&, LineCounts, StreamContext);
template void launch_line_counts(const KernelParams<double>&, LineCounts, StreamContext);

}  // namespace ivts::cuda
