#include "kernels.h"

#include "backward.h"
#include "dense/forward.h"
#include "fields.h"
#include "hard/forward.h"
#include "lines/counter.h"
#include "pairwise.h"
#include "quantile.h"

#define IVTS_QUOTE(name) #name
#define IVTS_EXPAND_AND_QUOTE(name) IVTS_QUOTE(name)

namespace ivts::IVTS_ISA {
namespace {

template <class Real>
int choose_thread_count(const KernelParams<Real>& params, int thread_count) {
  const double pixel_count = double(params.image_count()) * params.row_count * params.column_count;
  return limit_thread_count(pixel_count * params.joint_variable_count() * params.dimension,
                            thread_count);
}

// The bit kernels ignore the Theiler window, which is usually a small part of the image.
template <class Real>
void clear_theiler_window(const KernelParams<Real>& params, OutputBuffer output) {
  const int64_t itemsize = get_itemsize(output.dtype);
  char* row_data = static_cast<char*>(output.data);
  for (int64_t image = 0; image < params.image_count(); ++image) {
    for (int row = 0; row < params.row_count; ++row, row_data += params.width * itemsize) {
      const Range columns = params.get_theiler_columns(row);
      std::fill_n(row_data + columns.begin * itemsize, columns.size() * itemsize, 0);
    }
  }
}

template <class Real>
void dispatch_forward(const KernelParams<Real>& params, OutputBuffer output, bool is_non_temporal,
                      int thread_count) {
  thread_count = choose_thread_count(params, thread_count);
  if (params.output_kind == OutputKind::kThreshold) {
    return run_quantile(params, static_cast<Real*>(output.data), thread_count);
  }
  const bool is_hard =
      params.output_kind == OutputKind::kHard || params.output_kind == OutputKind::kStraightThrough;
  if (is_hard && !params.is_pooled) {
    run_hard_forward(params, output, is_non_temporal, thread_count);
    if (params.theiler_window) clear_theiler_window(params, output);
    return;
  }
  run_dense_forward(params, output, is_non_temporal, thread_count);
}

template <class Real>
void dispatch_backward(const KernelParams<Real>& params, const BackwardParams<Real>& backward,
                       int thread_count) {
  run_backward(params, backward, choose_thread_count(params, thread_count));
}

template <class Real>
void dispatch_line_counts(const KernelParams<Real>& params, LineCounts counts,
                          LineMeasures measures, int thread_count) {
  run_line_counts(params, counts, measures, choose_thread_count(params, thread_count));
}

}  // namespace

const InstructionSet kKernels{
    IVTS_EXPAND_AND_QUOTE(IVTS_ISA),
    {dispatch_forward<float>, dispatch_backward<float>, dispatch_line_counts<float>,
     run_field<float>, run_pairwise<float>},
    {dispatch_forward<double>, dispatch_backward<double>, dispatch_line_counts<double>,
     run_field<double>, run_pairwise<double>}};

}  // namespace ivts::IVTS_ISA
