// Enqueues imaging calls on a GPU. Nothing here allocates, synchronises or reads device memory.
//
// The series must be aligned to one [lower, upper] pair.
#pragma once

#include "../common/lines.h"

namespace ivts::cuda {

struct StreamContext {
  uintptr_t stream;
  int multiprocessor_count, max_shared_bytes;
};

// Makes `device` current. The caller restores its own device: cudaSetDevice would create a context.
StreamContext activate_device(int device, uintptr_t stream);

// The CUDA error that prevents the kernels from running on `device`, or null. It activates
// `device`.
const char* probe_device(int device);

template <class Real>
void launch_hard(const KernelParams<Real>& params, OutputBuffer output, StreamContext context);
template <class Real>
void launch_dense(const KernelParams<Real>& params, OutputBuffer output, StreamContext context);
template <class Real>
void launch_pooled(const KernelParams<Real>& params, OutputBuffer output, StreamContext context);
template <class Real>
void launch_quantile(const KernelParams<Real>& params, Real* output, void* workspace,
                     StreamContext context);
template <class Real>
void launch_backward(const KernelParams<Real>& params, const BackwardParams<Real>& backward,
                     StreamContext context);
template <class Real>
void launch_line_counts(const KernelParams<Real>& params, LineCounts counts, StreamContext context);

// The size of the zero-filled `workspace` of launch_forward.
template <class Real>
int64_t get_workspace_bytes(const KernelParams<Real>& params, StreamContext context);

template <class Real>
void launch_forward(const KernelParams<Real>& params, OutputBuffer output, void* workspace,
                    StreamContext context) {
  const OutputKind kind = params.output_kind;
  if (kind == OutputKind::kThreshold) {
    launch_quantile(params, static_cast<Real*>(output.data), workspace, context);
  } else if (params.is_pooled) {
    launch_pooled(params, output, context);
  } else if (kind == OutputKind::kDistance || kind == OutputKind::kSmooth) {
    launch_dense(params, output, context);
  } else {
    launch_hard(params, output, context);
  }
}

}  // namespace ivts::cuda
