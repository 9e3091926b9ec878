// Cooperative cancellation, so that SIGINT can interrupt a long call.
#pragma once

#include <stdexcept>

#include "../common/params.h"

namespace ivts {

// Kernels call this for each band of rows.
template <class Real>
IVTS_INLINE void throw_if_cancelled(const KernelParams<Real>& params) {
  if (params.is_cancelled && params.is_cancelled->load(std::memory_order_relaxed)) {
    throw std::runtime_error("ivts_gpu: the call was cancelled");
  }
}

}  // namespace ivts
