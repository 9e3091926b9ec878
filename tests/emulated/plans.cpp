// Plans far more shapes than the emulator could run, and checks each launch against CUDA's limits.
#include <random>

#include "cuda/api.h"
#include "cuda/partition.h"
#include "emulator.h"

using namespace ivts;

template <class Real>
void plan_random_calls(std::mt19937& random) {
  const auto sample = [&](double limit) {
    return int(std::pow(limit, std::uniform_real_distribution<>()(random)));
  };
  for (int i = 0; i < 20'000; ++i) {
    KernelParams<Real> params{};
    params.is_cross = random() % 2;
    params.row_count = sample(1e5);
    params.column_count = params.is_cross ? sample(1e5) : params.row_count;
    params.sample_count = sample(min(1e5, 1e10 / params.row_count / params.column_count));
    params.channel_count = 1;
    params.variable_count = random() % 2 ? 1 : sample(3000);
    params.is_joint = true;
    params.dimension = random() % 2 ? 1 : sample(3000);
    params.time_delay = random() % 2 ? 1 : sample(3000);
    params.output_kind = OutputKind(random() % 5);
    params.is_pooled = random() % 3 == 0 && params.output_kind != OutputKind::kThreshold;
    params.height = params.is_pooled ? sample(2000) : params.row_count;
    params.width = params.is_pooled ? sample(2000) : params.column_count;

    // The smallest and the largest GPUs' limits.
    const cuda::StreamContext context{0, sample(200), random() % 2 ? 64 << 10 : 227 << 10};
    cuda::launch_forward(params, {nullptr, ScalarType::kFloat32}, nullptr, context);
    BackwardParams<Real> backward{};
    backward.split_count = sample(100);
    cuda::launch_backward(params, backward, context);
    cuda::launch_line_counts(params, {}, context);
  }
}

void check_fast_divisor(std::mt19937& random) {
  for (int i = 0; i < 100'000; ++i) {
    const int divisor = max<int>(random() >> (1 + i % 31), 1), last = INT32_MAX / divisor * divisor;
    const cuda::FastDivisor fast(divisor);
    for (const int dividend : {0, divisor - 1, divisor, last - 1, last, INT32_MAX}) {
      if (dividend / fast != dividend / divisor ||
          (dividend + (int64_t{1} << 31)) / fast != (dividend + (int64_t{1} << 31)) / divisor) {
        emulator::fail("FastDivisor is wrong for " + std::to_string(divisor));
      }
    }
  }
}

int main() {
  std::mt19937 random(0);
  emulator::set_tail_block_count(-1);
  plan_random_calls<float>(random);
  plan_random_calls<double>(random);
  check_fast_divisor(random);
}
