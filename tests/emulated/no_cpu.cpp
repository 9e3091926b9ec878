// Replaces the CPU kernels, which are slow to build, for the program that only looks for races.
#include "cpu/dispatch.h"

namespace ivts::cpu {

std::vector<std::string> list_instruction_sets() { return {}; }
void set_instruction_set(const std::string&) {}

template <class Real>
void run_forward(const KernelParams<Real>&, OutputBuffer, int) {}
template <class Real>
void run_backward(const KernelParams<Real>&, const BackwardParams<Real>&, int) {}
template <class Real>
void run_line_counts(const KernelParams<Real>&, LineCounts, LineMeasures, int) {}

template void run_line_counts(const KernelParams<float>&, LineCounts, LineMeasures, int);
template void run_line_counts(const KernelParams<double>&, LineCounts, LineMeasures, int);
template void run_forward(const KernelParams<float>&, OutputBuffer, int);
template void run_forward(const KernelParams<double>&, OutputBuffer, int);
template void run_backward(const KernelParams<float>&, const BackwardParams<float>&, int);
template void run_backward(const KernelParams<double>&, const BackwardParams<double>&, int);

}  // namespace ivts::cpu
