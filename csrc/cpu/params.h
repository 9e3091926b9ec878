// The parameters of the kernels that exist only for the CPU.
#pragma once

#include "../common/metric.h"

namespace ivts {

// ivts_gpu/imaging/fields.py lists the same values.
enum class FieldKind { kSummation, kDifference, kMarkov };

template <class Real>
struct FieldParams {
  FieldKind kind;
  const Real* x;  // (series_count, length, 2)
  // (series_count, edge_count): the two ends of the scale, or the inner edges of the bins. If null,
  // each series' range or quantiles are used.
  const Real* edges;
  Real* output;  // (series_count, 2, length, length)
  int64_t series_count;
  int length, edge_count;

  int64_t pixel_count() const { return 2 * series_count * length * length; }
};

template <class Real>
struct PairwiseParams {
  const Real *x, *y;  // (row_count, length, 2) and (column_count, length, 2)
  Real* output;       // (row_count, column_count)
  int64_t row_stride, column_stride, length;
  int row_count, column_count;
  // If set, x is the first rows of y, and each distance is also written to the mirrored position.
  bool is_symmetric;
  MetricParams<Real> metric_params;
};

}  // namespace ivts
