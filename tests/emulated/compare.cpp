// Reads cases from standard input, one a line as name=number pairs. Runs each through the CUDA
// kernels in the emulator and through every CPU instruction set, and compares the outputs.
#include <sys/mman.h>

#include <iostream>
#include <map>
#include <memory>
#include <random>
#include <sstream>

#include "common/dtypes.h"
#include "common/gradient.h"
#include "common/validation.h"
#include "cpu/dispatch.h"
#include "cuda/api.h"
#include "emulator.h"

using namespace ivts;
using emulator::fail;

// Without OpenMP they run in sequence, but large images are still partitioned for them.
constexpr int kCpuThreadCount = 3;

struct Case {
  std::map<std::string, int64_t> values;

  explicit Case(const std::string& line) {
    std::istringstream words(line);
    for (std::string word; words >> word;) {
      values[word.substr(0, word.find('='))] = std::stoll(word.substr(word.find('=') + 1));
    }
  }
  int64_t operator[](const std::string& name) const { return values.at(name); }
};

// Zeros that end exactly where their allocation ends, and start `offset` elements past a 16-byte
// boundary. Only the pages of a huge array that are accessed take memory.
template <class T>
struct Array {
  const int64_t size;
  std::shared_ptr<void> memory;
  T* data;

  Array(int64_t size, int64_t offset = 0) : size(size) {
    const size_t bytes = (size + offset) * sizeof(T);
    if (bytes < 16 << 20) {
      memory.reset(calloc(bytes, 1), free);
    } else {
      constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
      void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, kFlags, -1, 0);
      if (pages == MAP_FAILED) fail("mmap failed for an array");
      memory.reset(pages, [=](void* start) { munmap(start, bytes); });
    }
    data = static_cast<T*>(memory.get()) + offset;
  }
  T* get_tail(int64_t count) const { return data + size - count; }
  TensorDescriptor describe(std::array<int64_t, 4> shape, bool is_on_host) const {
    return {uintptr_t(data), shape, sizeof(T), is_on_host};
  }
};

template <class Real>
class Comparison {
 public:
  explicit Comparison(const Case& options)
      : case_(options),
        context_{0, int(case_["multiprocessors"]), 64 << 10},
        random_(case_["seed"]),
        x_(case_["n"] * case_["d"] * case_["length"] * 2, 2 * case_["offset"]),
        other_(case_["n"] * case_["d"] * case_["other"] * 2, 2 * case_["offset"]),
        kernels_(case_["channels"] * 4),
        thresholds_((case_["inline"] ? 1 : case_["n"]) * case_["channels"] * case_["d"]),
        rates_(case_["channels"]),
        sharpness_(1) {
    fill_series(x_);
    fill_series(other_);
    // The matrices of KERNELS in cases.py. Hausdorff has none.
    const Real matrices[][4] = {{2, 1, 1, 1},           {.3, .2, .2, 1.7}, {.2, 1, 1, .1},  {},
                                {.25, -.25, -.25, .25}, {1, 0, 0, 1},      {1, .5, .5, -.2}};
    for (int channel = 0; channel < case_["channels"]; ++channel) {
      const int index = (case_["kernel"] + channel) % std::size(matrices);
      std::copy_n(matrices[index], 4, kernels_.data + 4 * channel);
      metric_kinds_.push_back(index == 3);
      rates_.data[channel] = sample_uniform(0.01, 1);
    }
    const double scale =
        std::sqrt(case_["dimension"]) * (case_["joint"] ? 1 + std::log(case_["d"]) : 1);
    fill_array(thresholds_, [&] { return std::round(sample_uniform(1, 3) * scale * 4) / 4; });
    sharpness_.data[0] = 1.5;
  }

  void run() {
    emulator::set_tail_block_count(case_["tail"]);
    if (case_["lines"]) return compare_line_counts();
    case_["backward"] ? compare_backward() : compare_forward();
  }

 private:
  double sample_uniform(double low, double high) {
    return std::uniform_real_distribution<>(low, high)(random_);
  }
  static int64_t get_area(const KernelParams<Real>& params) {
    return int64_t{params.height} * params.width;
  }
  static int64_t count_outputs(const KernelParams<Real>& params) {
    return params.image_count() *
           (params.output_kind == OutputKind::kThreshold ? 1 : get_area(params));
  }

  template <class Generate>
  void fill_array(Array<Real>& array, Generate&& generate) {
    const int64_t count = case_["tail"] ? min<int64_t>(array.size, 200'000) : array.size;
    std::generate_n(array.get_tail(count), count, generate);
  }

  // Half of the values are rounded, for ties, and a few are special.
  void fill_series(Array<Real>& series) {
    const Real specials[] = {NAN, INFINITY, -INFINITY, -0.0, 1e-42, 1e10};
    const int64_t period = case_["specials"] * (8 * case_["d"] * case_["dimension"] + 40);
    const int special_count = case_["backward"] || case_["height"] ? 5 : 6;
    fill_array(series, [&]() -> Real {
      // A narrow distribution makes almost all pairs recur, which gives long lines.
      const Real value = std::normal_distribution<>(0, case_["dense"] ? 0.2 : 1)(random_);
      if (period && random_() % period == 0) return specials[random_() % special_count];
      return random_() % 2 ? std::round(value * 4) / 4 : value;
    });
  }

  // With `tail`, only that many last blocks run. The CPU then checks the last sample or, if its
  // image is large, the last two rows.
  KernelParams<Real> get_checked_params(KernelParams<Real> params) const {
    if (!case_["tail"]) return params;
    params.x = x_.get_tail(2 * params.length);
    params.other = params.is_cross ? other_.get_tail(2 * params.other_length) : params.x;
    params.sample_count = 1;
    if (params.row_count > 100 && params.output_kind != OutputKind::kThreshold) {
      params.x = x_.get_tail(4);
      params.row_count = params.height = params.length = 2;
      params.is_cross = true;
    }
    return params;
  }

  // With `inline`, the operands are on the host, and are passed by value.
  KernelParams<Real> make_params(bool is_backward) const {
    const int64_t n = case_["n"], d = case_["d"], channels = case_["channels"];
    const auto kind = OutputKind(case_["output"]);
    const bool is_inline = case_["inline"],
               has_rates = kind == OutputKind::kThreshold && !is_backward;
    PlotArgs args{x_.describe({n, d, case_["length"], 2}, false),
                  std::nullopt,
                  kernels_.describe({1, channels, 2, 2}, is_inline),
                  has_rates ? rates_.describe({1, channels, 1, 1}, is_inline)
                            : thresholds_.describe({is_inline ? 1 : n, channels, d, 1}, is_inline),
                  sharpness_.describe({1, 1, 1, 1}, is_inline),
                  metric_kinds_,
                  kind,
                  bool(case_["joint"]),
                  int(channels),
                  int(case_["dimension"]),
                  int(case_["time_delay"]),
                  {},
                  NormKind(case_["norm"]),
                  int(case_["theiler_window"])};
    if (case_["other"]) args.other = other_.describe({n, d, case_["other"], 2}, false);
    if (case_["height"]) args.size = {int(case_["height"]), int(case_["width"])};
    return make_kernel_params<Real>(args, is_backward);
  }

  template <class Callback>
  static void for_each_instruction_set(Callback&& callback) {
    for (const std::string& name : cpu::list_instruction_sets()) {
      cpu::set_instruction_set(name);
      callback();
    }
  }

  static double to_double(Float16 half) {
    const int exponent = half.bits >> 10, mantissa = half.bits & 1023;
    if (exponent == 31) return mantissa ? NAN : INFINITY;
    return exponent ? std::ldexp(1024 + mantissa, exponent - 25) : std::ldexp(mantissa, -24);
  }
  static double to_double(Bfloat16 half) { return bit_cast<float>(uint32_t{half.bits} << 16); }
  static double to_double(double value) { return value; }

  static void expect_near(double actual, double expected, double tolerance, int64_t index) {
    if (actual == expected || std::abs(actual - expected) <= tolerance) return;
    if (std::isnan(actual) && std::isnan(expected)) return;
    fail("element " + std::to_string(index) + " is " + std::to_string(actual) +
         ", but on the CPU " + std::to_string(expected));
  }

  // Exact, except for exponentials and averages.
  void compare_outputs(const KernelParams<Real>& params, void* actual, void* expected,
                       int64_t count) const {
    const bool is_exact = params.output_kind != OutputKind::kSmooth && !params.is_pooled;
    dispatch_dtype({actual, ScalarType(case_["dtype"])}, [&](auto* items) {
      const int bytes = min(sizeof *items, sizeof(Real));
      const double tolerance = is_exact ? 0 : bytes == 8 ? 1e-13 : bytes == 4 ? 1e-5 : 1e-2;
      for (int64_t i = 0; i < count; ++i) {
        const double value = to_double(static_cast<decltype(items)>(expected)[i]);
        expect_near(to_double(items[i]), value, tolerance * max(value, 1.0), i);
      }
    });
  }

  void compare_forward() const {
    const KernelParams<Real> params = make_params(false), checked = get_checked_params(params);
    const auto dtype = ScalarType(case_["dtype"]);
    const int itemsize = get_itemsize(dtype);
    Array<uint8_t> actual(count_outputs(params) * itemsize, case_["offset"] * itemsize);
    Array<uint8_t> workspace(cuda::get_workspace_bytes(params, context_));
    cuda::launch_forward(params, {actual.data, dtype}, workspace.data, context_);
    if (!case_["tail"] && int64_t(emulator::get_written_bytes()) != actual.size) {
      fail("the bytes written are not exactly those of the output");
    }
    for_each_instruction_set([&] {
      Array<uint8_t> expected(count_outputs(checked) * itemsize, case_["offset"] * itemsize);
      cpu::run_forward(checked, {expected.data, dtype}, kCpuThreadCount);
      compare_outputs(params, actual.get_tail(expected.size), expected.data,
                      count_outputs(checked));
    });
  }

  void compare_line_counts() const {
    const KernelParams<Real> params = make_params(false);
    const int bin_count = max(params.row_count, params.column_count) + 1;
    Array<int64_t> actual(params.image_count() * kCountKindCount * bin_count);
    cuda::launch_line_counts(params, {actual.data, bin_count}, context_);
    for_each_instruction_set([&] {
      Array<int64_t> expected(actual.size);
      Array<double> measures(params.image_count() * 14);
      cpu::run_line_counts(params, {expected.data, bin_count}, {measures.data, 2, 2},
                           kCpuThreadCount);
      for (int64_t i = 0; i < actual.size; ++i) expect_near(actual.data[i], expected.data[i], 0, i);
    });
  }

  void compare_backward() {
    if (OutputKind(case_["output"]) == OutputKind::kThreshold) {
      cpu::run_forward(make_params(false), {thresholds_.data, ScalarType(case_["dtype"])}, 1);
    }
    const KernelParams<Real> params = make_params(true), checked = get_checked_params(params);
    const int64_t area = get_area(params), channel_stride = params.images_per_channel() * area;
    Array<Real> grad_output(params.image_count() * area, case_["offset"]);
    fill_array(grad_output, [&] { return sample_uniform(-1, 1); });
    const int64_t layouts[][2] = {{params.width, 1}, {1, params.height}, {0, 0}, {0, 1}};
    const int64_t* strides = layouts[case_["seed"] % std::size(layouts)];

    const int pitch = round_up(params.length, kMaxLaneCount), split_count = int(case_["splits"]);
    const int component_count = 2 * params.dimension + (case_["parameters"] ? kParameterCount : 0);
    const int64_t image_size = int64_t{params.joint_variable_count()} * component_count * pitch;
    const int64_t count = checked.image_count() * image_size;
    const int64_t split_size = params.image_count() * image_size;
    Array<Real> sums(split_count * split_size);
    BackwardParams<Real> backward{
        grad_output.data,
        {params.channel_count * channel_stride, channel_stride, area, strides[0], strides[1]},
        sums.data,
        pitch,
        split_count,
        bool(case_["parameters"])};
    cuda::launch_backward(params, backward, context_);
    Real* const actual = sums.get_tail(count);
    for (int split = 1; split < split_count; ++split) {
      for (int64_t i = 0; i < count; ++i) actual[i] += actual[i - split * split_size];
    }

    backward.grad_output = grad_output.get_tail(checked.image_count() * get_area(checked));
    for_each_instruction_set([&] {
      Array<Real> expected(count);
      backward.sums = expected.data;
      cpu::run_backward(checked, backward, kCpuThreadCount);
      for (int64_t first = 0; first < count; first += pitch) {
        double scale = 1;
        for (int64_t i = first; i < first + pitch; ++i) {
          scale = max<double>(scale, std::abs(expected.data[i]));
        }
        for (int64_t i = first; i < first + pitch; ++i) {
          if (!std::isfinite(actual[i])) fail("a gradient is not finite");
          expect_near(actual[i], expected.data[i], scale * (sizeof(Real) == 4 ? 1e-4 : 1e-12), i);
        }
      }
    });
  }

  const Case& case_;
  const cuda::StreamContext context_;
  std::mt19937_64 random_;
  Array<Real> x_, other_, kernels_, thresholds_;
  Array<double> rates_;
  Array<Real> sharpness_;
  std::vector<int> metric_kinds_;
};

int main() {
  for (std::string line; std::getline(std::cin, line);) {
    const Case options(line);
    options["double"] ? Comparison<double>(options).run() : Comparison<float>(options).run();
    std::cout << "done" << std::endl;
  }
}
