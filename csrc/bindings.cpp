// The Python module. It reads tensors through their Python attributes, so it needs no libtorch.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <future>

#include "common/validation.h"
#include "cpu/bindings.h"
#include "cuda/api.h"

namespace py = pybind11;

namespace ivts {
namespace {

#ifdef IVTS_WITH_CUDA
constexpr bool kHasCuda = true;
#else
constexpr bool kHasCuda = false;
#endif

// Describes tensors, and keeps any copies of them alive.
class TensorReader {
 public:
  // A GPU loads `vector_size` items at a time, which must be aligned.
  TensorDescriptor describe(py::object tensor, int vector_size = 1) {
    if (tensor.attr("is_neg")().cast<bool>()) tensor = tensor.attr("resolve_neg")();
    tensor = tensor.attr("contiguous")();
    TensorDescriptor descriptor{tensor.attr("data_ptr")().cast<uintptr_t>(),
                                {1, 1, 1, 1},
                                tensor.attr("itemsize").cast<int>(),
                                tensor.attr("is_cpu").cast<bool>()};
    if (!descriptor.is_on_host && descriptor.address % (vector_size * descriptor.itemsize)) {
      return describe(tensor.attr("clone")());
    }
    size_t axis = 0;
    const auto shape = py::reinterpret_borrow<py::tuple>(tensor.attr("shape"));
    for (py::handle length : shape) {
      descriptor.shape.at(axis++) = length.cast<int64_t>();
    }
    tensors_.push_back(std::move(tensor));
    return descriptor;
  }

 private:
  std::vector<py::object> tensors_;
};

// The fields of a Python PlotParams, except x. Reading them takes longer than a small batch, so
// Python caches this.
struct ParsedParams {
  TensorReader reader;
  PlotArgs args;

  explicit ParsedParams(py::handle params)
      : args{{},
             params.attr("other").is_none()
                 ? std::nullopt
                 : std::optional(reader.describe(params.attr("other"), 2)),
             reader.describe(params.attr("kernel")),
             reader.describe(params.attr("threshold")),
             reader.describe(params.attr("sharpness")),
             params.attr("metric_kinds").cast<std::vector<int>>(),
             OutputKind(params.attr("output_kind").cast<int>()),
             params.attr("is_joint").cast<bool>(),
             max(params.attr("channel_count").cast<int>(), 1),
             params.attr("dimension").cast<int>(),
             params.attr("time_delay").cast<int>(),
             params.attr("size").cast<std::vector<int>>(),
             NormKind(params.attr("norm_kind").cast<int>()),
             params.attr("theiler_window").cast<int>()} {}
};

// Calls `callback` with the KernelParams of `args`, unless the batch is empty.
template <class Callback>
void dispatch_params(const PlotArgs& args, bool is_backward, Callback&& callback) {
  if (args.x.shape[0] == 0) return;
  require(kHasCuda || args.x.is_on_host, "x", "be on the CPU, as nvcc did not build this module");
  if (args.x.itemsize == 4) return callback(make_kernel_params<float>(args, is_backward));
  callback(make_kernel_params<double>(args, is_backward));
}

// Runs kernel(params) without the GIL. A long call runs in another thread, so that this one can
// handle signals.
template <class Real, class Kernel>
void run_on_cpu(KernelParams<Real> params, Kernel&& kernel) {
  constexpr double kMinInterruptibleTerms = 1e9;  // enough to hide the start of a thread pool
  const double term_count = double(params.image_count()) * params.joint_variable_count() *
                            params.row_count * params.column_count * params.dimension;
  const py::gil_scoped_release release;
  if (term_count < kMinInterruptibleTerms) return kernel(params);

  std::atomic<bool> is_cancelled{false};
  params.is_cancelled = &is_cancelled;
  std::future<void> result = std::async(std::launch::async, [&] { kernel(params); });
  while (result.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) {
    const py::gil_scoped_acquire acquire;
    is_cancelled = PyErr_CheckSignals() != 0;
    if (is_cancelled) throw py::error_already_set();  // `result` waits for the kernel to stop
  }
  result.get();
}

// `device` is the index of a GPU, or −1 for the CPU. `threshold`, unless it is None, replaces the
// params's.
void run_forward(int device, uintptr_t stream, int thread_count, const ParsedParams& parsed,
                 py::object x, py::object threshold, uintptr_t address, int dtype) {
  TensorReader reader;
  PlotArgs args = parsed.args;
  args.x = reader.describe(x, 2);
  if (!threshold.is_none()) args.threshold = reader.describe(threshold);
  const OutputBuffer output{reinterpret_cast<void*>(address), ScalarType(dtype)};
  dispatch_params(args, false, [&](const auto& params) {
    if (device < 0) {
      run_on_cpu(params,
                 [&](const auto& params) { cpu::run_forward(params, output, thread_count); });
    } else if constexpr (kHasCuda) {
      const cuda::StreamContext context = cuda::activate_device(device, stream);
      py::object workspace;
      uintptr_t workspace_address = 0;
      if (const int64_t bytes = cuda::get_workspace_bytes(params, context)) {
        workspace = x.attr("new_zeros")(bytes / sizeof *params.x);
        workspace_address = workspace.attr("data_ptr")().cast<uintptr_t>();
      }
      const py::gil_scoped_release release;
      cuda::launch_forward(params, output, reinterpret_cast<void*>(workspace_address), context);
    }
  });
}

// `sums` is the zero-filled tensor that common/gradient.h describes.
void run_backward(int device, uintptr_t stream, int thread_count, const ParsedParams& parsed,
                  py::object x, py::handle grad_output, py::handle sums) {
  TensorReader reader;
  PlotArgs args = parsed.args;
  args.x = reader.describe(x, 2);
  dispatch_params(args, true, [&](const auto& params) {
    using Real = std::decay_t<decltype(*params.x)>;
    const auto get_data = [](py::handle tensor) {
      return reinterpret_cast<Real*>(tensor.attr("data_ptr")().cast<uintptr_t>());
    };
    const auto strides = grad_output.attr("stride")().cast<std::array<int64_t, 5>>();
    const auto shape = sums.attr("shape").cast<std::array<int64_t, 6>>();
    BackwardParams<Real> backward{get_data(grad_output), {},
                                  get_data(sums),        int(shape[5]),
                                  int(shape[0]),         shape[4] > 2 * int64_t{params.dimension}};
    std::copy(strides.begin(), strides.end(), backward.strides);
    if (device < 0) {
      run_on_cpu(params,
                 [&](const auto& params) { cpu::run_backward(params, backward, thread_count); });
    } else if constexpr (kHasCuda) {
      const py::gil_scoped_release release;
      cuda::launch_backward(params, backward, cuda::activate_device(device, stream));
    }
  });
}

// The addresses are those of the arrays that common/lines.h describes.
void run_line_counts(int device, uintptr_t stream, int thread_count, const ParsedParams& parsed,
                     py::object x, uintptr_t counts_address, uintptr_t measures_address,
                     int min_diagonal_length, int min_vertical_length) {
  TensorReader reader;
  PlotArgs args = parsed.args;
  args.x = reader.describe(x, 2);
  dispatch_params(args, false, [&](const auto& params) {
    const LineCounts counts{reinterpret_cast<int64_t*>(counts_address),
                            max(params.row_count, params.column_count) + 1};
    const LineMeasures measures{reinterpret_cast<double*>(measures_address), min_diagonal_length,
                                min_vertical_length};
    if (device < 0) {
      run_on_cpu(params, [&](const auto& params) {
        cpu::run_line_counts(params, counts, measures, thread_count);
      });
    } else if constexpr (kHasCuda) {
      const py::gil_scoped_release release;
      cuda::launch_line_counts(params, counts, cuda::activate_device(device, stream));
    }
  });
}

}  // namespace
}  // namespace ivts

PYBIND11_MODULE(_native, module) {
  py::class_<ivts::ParsedParams>(module, "ParsedParams").def(py::init<py::handle>());
  module.def("run_forward", ivts::run_forward);
  module.def("run_backward", ivts::run_backward);
  module.def("run_line_counts", ivts::run_line_counts);
#ifdef IVTS_WITH_CUDA
  module.def("probe_device", ivts::cuda::probe_device);
#endif
  ivts::cpu::define_functions(module);
  module.attr("max_lane_count") = ivts::kMaxLaneCount;
  module.attr("cuda_architectures") = IVTS_CUDA_ARCHITECTURES;
}
