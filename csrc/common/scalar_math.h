// Scalar operations. cpu/simd/vector_math.h defines the same ones for vectors, so the other headers
// serve both. Fused multiply-adds are explicit and the compilers may add none, which makes CPU and
// CUDA distances equal bit for bit.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#ifdef __CUDACC__
#define IVTS_INLINE __host__ __device__ __forceinline__
#define IVTS_UNROLL _Pragma("unroll")
#define IVTS_ROLLED _Pragma("unroll 1")  // nvcc would unroll it, and take twice as long to build
#else
#define IVTS_INLINE inline __attribute__((always_inline))
#define IVTS_ROLLED
#ifndef IVTS_UNROLL  // the emulated tests disable it, to compile faster
#define IVTS_UNROLL _Pragma("GCC unroll 16")
#endif
#endif

namespace ivts {

// An indefinite kernel can give a negative squared distance, which counts as 0. NaN is preserved.
template <class V>
IVTS_INLINE V clamp_to_zero(V value) {
  return value <= 0 ? V{} : value;
}

// `fma` and `sqrt` are correctly rounded; the other operations may be off by a few ulps. Both roots
// apply clamp_to_zero first.
template <class V>
struct Math {
  static IVTS_INLINE V fma(V a, V b, V c) { return std::fma(a, b, c); }
  static IVTS_INLINE V sqrt(V a) { return std::sqrt(clamp_to_zero(a)); }
  static IVTS_INLINE V approximate_sqrt(V a) { return sqrt(a); }
  static IVTS_INLINE V compute_exp_of_product(V a, V b) { return std::exp(a * b); }
  static IVTS_INLINE V divide(V a, V b) { return a / b; }
};

#ifdef __CUDA_ARCH__
// Branch-free float32 operations on the special-function units.
template <>
struct Math<float> {
  static IVTS_INLINE float fma(float a, float b, float c) { return fmaf(a, b, c); }

  // sqrtf calls a subroutine for 0 and NaN, which occur in most warps. One Newton step from rsqrt
  // is correctly rounded from 2^-100 up, so smaller arguments are scaled by 2^64.
  static IVTS_INLINE float sqrt(float a) {
    asm(R"({
      .reg .pred is_tiny, is_finite;
      .reg .f32 inverse, estimate, residual;
      setp.lt.f32 is_tiny, %0, 0f0d800000;
      setp.lt.f32 is_finite, %0, 0f7f800000;
      @is_tiny mul.sat.f32 %0, %0, 0f5f800000;  // saturation maps negative values to 0
      add.rn.f32 inverse, %0, 0f00800000;       // keeps rsqrt(0) finite
      rsqrt.approx.ftz.f32 inverse, inverse;
      mul.rn.f32 estimate, %0, inverse;
      mul.rn.f32 inverse, inverse, 0f3f000000;
      neg.f32 residual, estimate;
      fma.rn.f32 residual, residual, estimate, %0;
      @is_finite fma.rn.f32 %0, residual, inverse, estimate;
      @is_tiny mul.rn.f32 %0, %0, 0f2f800000;
    })"
        : "+f"(a));
    return a;
  }
  static IVTS_INLINE float approximate_sqrt(float a) {
    asm("sqrt.approx.ftz.f32 %0, %1;" : "=f"(a) : "f"(clamp_to_zero(a)));
    return a;
  }
  // `a` should be the loop-invariant factor.
  static IVTS_INLINE float compute_exp_of_product(float a, float b) {
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(a) : "f"(a * float(M_LOG2E) * b));
    return a;
  }
  static IVTS_INLINE float divide(float a, float b) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(b));
    return a * b;
  }
};
#endif

template <class V>
IVTS_INLINE V fma(V a, V b, V c) {
  return Math<V>::fma(a, b, c);
}

// Broadcasts `value` to every lane.
template <class V, class Real>
IVTS_INLINE V splat(Real value) {
  return value - V{};
}

template <class V>
IVTS_INLINE V min(V a, V b) {
  return a < b ? a : b;
}

template <class V>
IVTS_INLINE V max(V a, V b) {
  return a > b ? a : b;
}

template <class Int>
IVTS_INLINE Int ceil_div(Int a, Int b) {
  return (a + b - 1) / b;
}

template <class Int>
IVTS_INLINE Int round_up(Int a, Int multiple) {
  return ceil_div(a, multiple) * multiple;
}

template <class To, class From>
IVTS_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// Non-negative floats sort like these integers, and consecutive integers are one ulp apart.
template <class Real>
using Bits = std::conditional_t<sizeof(Real) == 4, int32_t, int64_t>;

}  // namespace ivts
