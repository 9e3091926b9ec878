// The functions of the Python module that exist only for the CPU.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "dispatch.h"

namespace ivts::cpu {

// The functions below take contiguous tensors of one dtype, which their Python callers validate.

template <class Real>
Real* get_data(pybind11::handle tensor) {
  if (tensor.is_none()) return nullptr;
  return reinterpret_cast<Real*>(tensor.attr("data_ptr")().cast<uintptr_t>());
}

template <class Callback>
void dispatch_real(pybind11::handle tensor, Callback&& callback) {
  tensor.attr("itemsize").cast<int>() == 4 ? callback(float{}) : callback(double{});
}

// `x` is (n, d, T, 2). See FieldParams for the other arguments.
inline void compute_field(int kind, pybind11::handle x, pybind11::handle edges, int edge_count,
                          pybind11::handle output, int thread_count) {
  const auto shape = x.attr("shape").cast<std::array<int64_t, 4>>();
  if (shape[0] == 0) return;
  dispatch_real(x, [&](auto zero) {
    using Real = decltype(zero);
    const FieldParams<Real> params{FieldKind(kind),
                                   get_data<Real>(x),
                                   get_data<Real>(edges),
                                   get_data<Real>(output),
                                   shape[0] * shape[1],
                                   int(shape[2]),
                                   edge_count};
    const pybind11::gil_scoped_release release;
    run_field(params, thread_count);
  });
}

// Handles signals between bands of rows, each of about kTermsPerBand interval distances.
template <class Real>
void run_pairwise_interruptibly(const PairwiseParams<Real>& params, int thread_count) {
  constexpr int64_t kTermsPerBand = int64_t{1} << 30, kMinBandHeight = 64;
  const int64_t height = max(kTermsPerBand / params.length / params.column_count, kMinBandHeight);
  for (int64_t top = 0; top < params.row_count; top += height) {
    if (PyErr_CheckSignals() != 0) throw pybind11::error_already_set();
    const int64_t left = params.is_symmetric ? top : 0;
    PairwiseParams<Real> band = params;
    band.x += 2 * top * params.length;
    band.y += 2 * left * params.length;
    band.output += top * params.row_stride + left * params.column_stride;
    band.row_count = int(min(params.row_count - top, height));
    band.column_count -= int(left);
    const pybind11::gil_scoped_release release;
    run_pairwise(band, thread_count);
  }
}

// `x` and `y` are non-empty (n, d, T, 2), `kernel` is 2 × 2, and `output` is (n_x, n_y).
inline void compute_pairwise(pybind11::handle x, pybind11::handle y, pybind11::handle kernel,
                             int metric_kind, pybind11::handle output, int thread_count) {
  const auto shape = x.attr("shape").cast<std::array<int64_t, 4>>();
  const auto output_shape = output.attr("shape").cast<std::array<int, 2>>();
  const int row_count = output_shape[0], column_count = output_shape[1];
  dispatch_real(x, [&](auto zero) {
    using Real = decltype(zero);
    KernelParams<Real> metric_source{};
    metric_source.kernel = {get_data<Real>(kernel), 0, 0, 1, {}};
    metric_source.metric_kind.values[0] = MetricKind(metric_kind);
    PairwiseParams<Real> params{get_data<Real>(x),
                                get_data<Real>(y),
                                get_data<Real>(output),
                                column_count,
                                1,
                                shape[1] * shape[2],
                                row_count,
                                column_count,
                                x.is(y),
                                MetricParams<Real>::create(metric_source, 0, 0)};
    if (row_count > column_count) {  // the kernel pads the columns to full vectors
      std::swap(params.x, params.y);
      std::swap(params.row_count, params.column_count);
      std::swap(params.row_stride, params.column_stride);
    }
    run_pairwise_interruptibly(params, thread_count);
  });
}

inline void define_functions(pybind11::module_& module) {
  module.def("compute_field", compute_field);
  module.def("compute_pairwise", compute_pairwise);
  module.def("list_instruction_sets", list_instruction_sets);
  module.def("get_instruction_set", get_instruction_set);
  module.def("set_instruction_set", set_instruction_set);
}

}  // namespace ivts::cpu
