// The CPU kernels. kernels.cpp is compiled once for each instruction set, in its own namespace.
#pragma once

#include "../common/lines.h"
#include "params.h"

namespace ivts {

template <class Real>
struct CpuKernels {
  void (*forward)(const KernelParams<Real>&, OutputBuffer, bool is_non_temporal, int thread_count);
  void (*backward)(const KernelParams<Real>&, const BackwardParams<Real>&, int thread_count);
  void (*line_counts)(const KernelParams<Real>&, LineCounts, LineMeasures, int thread_count);
  void (*field)(const FieldParams<Real>&, bool is_non_temporal, int thread_count);
  void (*pairwise)(const PairwiseParams<Real>&, int thread_count);
};

struct InstructionSet {
  const char* name;
  CpuKernels<float> float32;
  CpuKernels<double> float64;
};

namespace portable {
extern const InstructionSet kKernels;
}
namespace avx2 {
extern const InstructionSet kKernels;
}
namespace avx512 {
extern const InstructionSet kKernels;
}

}  // namespace ivts
