// Scratch memory for vector loads and stores.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>

#include "vector.h"

namespace ivts::IVTS_ISA {

// Aligned rows, with at least `margin` items plus one vector of padding before and after each.
template <class Real>
class AlignedBuffer2D {
  static constexpr int kLaneCount = kLanes<Real>;

 public:
  __attribute__((noinline)) AlignedBuffer2D(int64_t row_count, int64_t length,
                                            std::optional<Real> fill = {}, int64_t margin = 0)
      : margin_(ceil_div<int64_t>(margin, kLaneCount) + 1),
        pitch_(ceil_div<int64_t>(length, kLaneCount) + margin_) {
    if (row_count == 0) return;
    const int64_t size = margin_ + row_count * pitch_;
    vectors_.reset(new AlignedVector[size]);
    if (fill) std::fill_n(vectors_.get(), size, AlignedVector{splat<Vector<Real>>(*fill)});
  }
  Real* operator[](int64_t row) const {
    return reinterpret_cast<Real*>(vectors_.get() + margin_ + row * pitch_);
  }
  int64_t pitch() const { return pitch_ * kLaneCount; }

 private:
  struct AlignedVector {
    Vector<Real> lanes;
  };
  int64_t margin_, pitch_;  // in vectors
  std::unique_ptr<AlignedVector[]> vectors_;
};

}  // namespace ivts::IVTS_ISA
