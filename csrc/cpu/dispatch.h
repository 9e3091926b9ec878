// The entry points of the CPU backend, which dispatch to the active instruction set.
#pragma once

#include <string>
#include <vector>

#include "../common/lines.h"
#include "params.h"

namespace ivts::cpu {

// Returns the instruction sets that this CPU supports, widest first. The first is the default.
std::vector<std::string> list_instruction_sets();
std::string get_instruction_set();
// Lets tests and benchmarks select a narrower instruction set.
void set_instruction_set(const std::string& name);

template <class Real>
void run_forward(const KernelParams<Real>& params, OutputBuffer output, int thread_count);
template <class Real>
void run_backward(const KernelParams<Real>& params, const BackwardParams<Real>& backward,
                  int thread_count);
template <class Real>
void run_line_counts(const KernelParams<Real>& params, LineCounts counts, LineMeasures measures,
                     int thread_count);
template <class Real>
void run_field(const FieldParams<Real>& params, int thread_count);
template <class Real>
void run_pairwise(const PairwiseParams<Real>& params, int thread_count);

}  // namespace ivts::cpu
