// The operations of scalar_math.h, for vectors.
#pragma once

#include "vector.h"

namespace ivts::IVTS_ISA {

template <class Real>
struct VectorMath {
  using V = Vector<Real>;
  static constexpr bool kIsFloat32 = sizeof(Real) == 4;

  static IVTS_INLINE V fma(V a, V b, V c) {
#ifdef IVTS_INTRINSIC
    if constexpr (kIsFloat32) return IVTS_INTRINSIC(fmadd_ps)(a, b, c);
    if constexpr (!kIsFloat32) return IVTS_INTRINSIC(fmadd_pd)(a, b, c);
#endif
    for (int lane = 0; lane < kLanes<Real>; ++lane) c[lane] = std::fma(a[lane], b[lane], c[lane]);
    return c;
  }

  static IVTS_INLINE V sqrt(V a) {
    a = clamp_to_zero(a);
#ifdef IVTS_INTRINSIC
    if constexpr (kIsFloat32) return IVTS_INTRINSIC(sqrt_ps)(a);
    if constexpr (!kIsFloat32) return IVTS_INTRINSIC(sqrt_pd)(a);
#endif
    for (int lane = 0; lane < kLanes<Real>; ++lane) a[lane] = std::sqrt(a[lane]);
    return a;
  }

  static IVTS_INLINE V approximate_sqrt(V a) { return sqrt(a); }
  static IVTS_INLINE V divide(V a, V b) { return a / b; }

  // Computes 2^n · e^r, |r| <= ln(2)/2, with a Taylor series. Above kLimit it returns infinity, so
  // that its reciprocal is never subnormal. Below -kLimit it saturates.
  static IVTS_INLINE V compute_exp_of_product(V a, V b) {
    const V x = a * b;
    constexpr int kMantissaBits = kIsFloat32 ? 23 : 52, kDegree = kIsFloat32 ? 6 : 13;
    constexpr Real kLimit = kIsFloat32 ? 87 : 708;
    constexpr Real kRoundingShift = Real(1.5) * Real(int64_t{1} << kMantissaBits);
    constexpr Real kLn2High = 0.693145751953125, kLn2Low = 1.42860682030941723212e-6;

    const V clamped = max(splat<V>(-kLimit), x);
    const V shifted = fma(clamped, splat<V>(Real(M_LOG2E)), splat<V>(kRoundingShift));
    const V n = shifted - kRoundingShift;
    const V r = fma(n, splat<V>(-kLn2Low), fma(n, splat<V>(-kLn2High), clamped));
    V series = splat<V>(compute_inverse_factorial(kDegree));
    IVTS_UNROLL
    for (int k = kDegree - 1; k >= 0; --k) {
      series = fma(series, r, splat<V>(compute_inverse_factorial(k)));
    }
    using Word = Vector<Unsigned<sizeof(Real)>>;
    const V power = V((Word(shifted) << kMantissaBits) + Word(splat<V>(Real(1))));
    return x > kLimit ? splat<V>(Real(INFINITY)) : series * power;
  }

 private:
  static IVTS_INLINE constexpr Real compute_inverse_factorial(int k) {
    double factorial = 1;
    IVTS_UNROLL
    for (int i = 2; i <= k; ++i) factorial *= i;
    return Real(1 / factorial);
  }
};

}  // namespace ivts::IVTS_ISA

namespace ivts {
template <>
struct Math<IVTS_ISA::Vector<float>> : IVTS_ISA::VectorMath<float> {};
template <>
struct Math<IVTS_ISA::Vector<double>> : IVTS_ISA::VectorMath<double> {};
}  // namespace ivts
