// Writes consecutive rows of any length with aligned stores, by merging the vectors that straddle
// two rows. The pixels go from registers to the output, so arithmetic overlaps the memory traffic.
#pragma once

#include "vector.h"

namespace ivts::IVTS_ISA {

struct Identity {
  template <class V>
  IVTS_INLINE V operator()(V vector) const {
    return vector;
  }
};

// `Transform` is applied after merging, so exactly once for each vector of the output.
template <class Real, class Transform = Identity>
class AlignedRowWriter {
  using V = Vector<Real>;
  static constexpr int kLaneCount = kLanes<Real>;

 public:
  explicit AlignedRowWriter(bool is_non_temporal) : is_non_temporal_(is_non_temporal) {}
  AlignedRowWriter(const AlignedRowWriter&) = delete;
  ~AlignedRowWriter() {
    store_partial_vector();
    if (is_non_temporal_) fence_non_temporal_stores();
  }

  // Makes the next row start at `destination`.
  void seek(Real* destination) {
    if (destination == address_ + pending_count_) return;
    store_partial_vector();
    pending_count_ = head_padding_ = int(uintptr_t(destination) / sizeof(Real) % kLaneCount);
    address_ = destination - head_padding_;
  }

  // Writes a row. get_vector(column) must accept any column in (-kLaneCount, length].
  template <class GetVector>
  IVTS_INLINE void write_row(int length, GetVector&& get_vector) {
    // Locals, because a non-temporal store may alias the members.
    const bool is_non_temporal = is_non_temporal_;
    const auto store_vector = [=](Real* address, V vector) __attribute__((always_inline)) {
      vector = Transform{}(vector);
      is_non_temporal ? store_non_temporal(address, vector) : store(address, vector);
    };
    const int64_t pending_count = pending_count_;
    const V merged =
        make_iota<Real>() < Bits<Real>(pending_count) ? pending_ : get_vector(-pending_count);
    if (__builtin_expect(pending_count + length < kLaneCount, 0)) {
      pending_ = merged, pending_count_ += length;
      return;
    }
    Real* const row = address_ + pending_count;
    if (__builtin_expect(head_padding_, 0)) {
      pending_ = merged, pending_count_ = kLaneCount;
      store_partial_vector();
      head_padding_ = 0;
    } else {
      store_vector(address_, merged);
    }
    const int64_t tail_count = uint64_t(pending_count + length) % kLaneCount,
                  end = length - tail_count;
    pending_ = get_vector(end);
    address_ = row + end, pending_count_ = int(tail_count);
    for (int64_t column = kLaneCount - pending_count; column < end; column += kLaneCount) {
      store_vector(row + column, get_vector(column));
    }
  }

 private:
  // The other lanes may be another thread's pixels.
  __attribute__((noinline)) void store_partial_vector() const {
    const V vector = Transform{}(pending_);
    for (int lane = head_padding_; lane < pending_count_; ++lane) address_[lane] = vector[lane];
  }

  const bool is_non_temporal_;
  V pending_{};              // the incomplete vector
  Real* address_ = nullptr;  // of pending_
  int pending_count_ = 0;    // lanes in use, including head_padding_
  int head_padding_ = 0;     // lanes before the destination of seek
};

}  // namespace ivts::IVTS_ISA
