#pragma once

#include <type_traits>
#include <utility>

#include "ahuber/types.hpp"

// Inlines every call in a kernel. Otherwise the compiler leaves some lambdas out of line, which spills the
// packs.
#ifdef __GNUC__
#define AHUBER_KERNEL __attribute__((flatten))
#else
#define AHUBER_KERNEL
#endif

namespace ahuber::detail {

/// Asks for the entry `ahead` of `from`, which need not exist.
template <class Scalar>
EIGEN_ALWAYS_INLINE void prefetch([[maybe_unused]] const Scalar* from, [[maybe_unused]] Index ahead) {
#ifdef __GNUC__
  const std::uintptr_t address =
      reinterpret_cast<std::uintptr_t>(from) + static_cast<std::uintptr_t>(ahead) * sizeof(Scalar);
  __builtin_prefetch(reinterpret_cast<const void*>(address));  // NOLINT(performance-no-int-to-ptr)
#endif
}

/// Kernels that read several rows side by side hide their order from the hardware, so they prefetch in
/// address order, this many entries ahead.
template <class Scalar>
inline constexpr Index prefetch_distance = 8192 / sizeof(Scalar);

/// The widest vector register that the compiler targets, on Eigen's portable packet layer. Kernels built on
/// it add in an order that depends on the shape alone, unlike Eigen's reductions, which depend on addresses.
template <class Scalar>
struct Pack {
  using Raw = typename Eigen::internal::packet_traits<Scalar>::type;
  static constexpr Index width = Eigen::internal::packet_traits<Scalar>::size;
  Raw raw;

  static EIGEN_ALWAYS_INLINE Pack load(const Scalar* from) { return {Eigen::internal::ploadu<Raw>(from)}; }
  static EIGEN_ALWAYS_INLINE Pack all(Scalar value) { return {Eigen::internal::pset1<Raw>(value)}; }
  static EIGEN_ALWAYS_INLINE Pack zero() { return all(0); }
  EIGEN_ALWAYS_INLINE void store(Scalar* to) const { Eigen::internal::pstoreu(to, raw); }
  /// The same, kept in a register. Compilers tuned for no particular CPU load it again for each use.
  EIGEN_ALWAYS_INLINE Pack held() const {
    Raw value = raw;
#if defined(__GNUC__) && defined(EIGEN_VECTORIZE_AVX)
    asm("" : "+v"(value));
#endif
    return {value};
  }
  EIGEN_ALWAYS_INLINE Scalar sum() const { return Eigen::internal::predux(raw); }
  EIGEN_ALWAYS_INLINE Scalar largest() const { return Eigen::internal::predux_max(raw); }

  friend EIGEN_ALWAYS_INLINE Pack operator+(Pack a, Pack b) { return {Eigen::internal::padd(a.raw, b.raw)}; }
  friend EIGEN_ALWAYS_INLINE Pack operator-(Pack a, Pack b) { return {Eigen::internal::psub(a.raw, b.raw)}; }
  friend EIGEN_ALWAYS_INLINE Pack operator*(Pack a, Pack b) { return {Eigen::internal::pmul(a.raw, b.raw)}; }
  friend EIGEN_ALWAYS_INLINE Pack operator/(Pack a, Pack b) { return {Eigen::internal::pdiv(a.raw, b.raw)}; }
  EIGEN_ALWAYS_INLINE Pack& operator+=(Pack other) { return *this = *this + other; }

  /// a * b + c
  friend EIGEN_ALWAYS_INLINE Pack multiply_add(Pack a, Pack b, Pack c) {
    return {Eigen::internal::pmadd(a.raw, b.raw, c.raw)};
  }
  friend EIGEN_ALWAYS_INLINE Pack min(Pack a, Pack b) { return {Eigen::internal::pmin(a.raw, b.raw)}; }
  friend EIGEN_ALWAYS_INLINE Pack max(Pack a, Pack b) { return {Eigen::internal::pmax(a.raw, b.raw)}; }
  friend EIGEN_ALWAYS_INLINE Pack abs(Pack a) { return {Eigen::internal::pabs(a.raw)}; }
  friend EIGEN_ALWAYS_INLINE Pack clamp(Pack a, Pack lower, Pack upper) { return min(max(a, lower), upper); }

  // With no vector unit Eigen's comparisons give 1 and 0 in some versions, and not masks.
  friend EIGEN_ALWAYS_INLINE bool any_between(Pack a, Pack lower, Pack upper) {
    if constexpr (width == 1) {
      return lower.raw <= a.raw && a.raw <= upper.raw;
    } else {
      return Eigen::internal::predux_any(Eigen::internal::pand(Eigen::internal::pcmp_le(lower.raw, a.raw),
                                                               Eigen::internal::pcmp_le(a.raw, upper.raw)));
    }
  }
  /// `value` in the lanes where a <= b, and zero elsewhere.
  friend EIGEN_ALWAYS_INLINE Pack where_at_most(Pack a, Pack b, Pack value) {
    if constexpr (width == 1) {
      return a.raw <= b.raw ? value : zero();
    } else {
      return {Eigen::internal::pand(Eigen::internal::pcmp_le(a.raw, b.raw), value.raw)};
    }
  }
};

using Doubles = Pack<double>;

/// Kernels have no loop for a remainder, so their callers pad to whole packs, or to whole groups of `packs`.
template <class Scalar = double>
EIGEN_ALWAYS_INLINE void assert_padded([[maybe_unused]] Index length, [[maybe_unused]] Index packs = 1) {
  eigen_assert(length % (packs * Pack<Scalar>::width) == 0 && "a kernel needs padded input");
}

/// Accumulators that a kernel can hold in registers beside its operands.
#if defined(EIGEN_VECTORIZE_AVX512) || EIGEN_ARCH_ARM64
inline constexpr int accumulator_registers = 24;
#else
inline constexpr int accumulator_registers = 12;
#endif

/// Loads `Doubles::width` values, widening floats.
EIGEN_ALWAYS_INLINE Doubles load_doubles(const double* from) { return Doubles::load(from); }
EIGEN_ALWAYS_INLINE Doubles load_doubles(const float* from) {
#if defined(EIGEN_VECTORIZE_AVX512)
  return {_mm512_cvtps_pd(_mm256_loadu_ps(from))};
#elif defined(EIGEN_VECTORIZE_AVX)
  return {_mm256_cvtps_pd(_mm_loadu_ps(from))};
#else
  double widened[Doubles::width];
  for (Index lane = 0; lane < Doubles::width; ++lane) widened[lane] = from[lane];
  return Doubles::load(widened);
#endif
}

/// Stores `Doubles::width` values, rounding them to floats.
EIGEN_ALWAYS_INLINE void store_doubles(Doubles values, double* to) { values.store(to); }
EIGEN_ALWAYS_INLINE void store_doubles(Doubles values, float* to) {
#if defined(EIGEN_VECTORIZE_AVX512)
  _mm256_storeu_ps(to, _mm512_cvtpd_ps(values.raw));
#elif defined(EIGEN_VECTORIZE_AVX)
  _mm_storeu_ps(to, _mm256_cvtpd_ps(values.raw));
#else
  double wide[Doubles::width];
  values.store(wide);
  for (Index lane = 0; lane < Doubles::width; ++lane) to[lane] = static_cast<float>(wide[lane]);
#endif
}

/// Adds the sums of four packs to `out`. Taken together they need a third of the shuffles.
template <class Scalar>
EIGEN_ALWAYS_INLINE void add_four_sums(const Pack<Scalar>* packs, double* out) {
#ifdef EIGEN_VECTORIZE_AVX
  const auto half = [packs](int k) {
#ifdef EIGEN_VECTORIZE_AVX512
    if constexpr (std::is_same_v<Scalar, float>) {
      return _mm256_add_ps(_mm512_castps512_ps256(packs[k].raw),
                           _mm256_castpd_ps(_mm512_extractf64x4_pd(_mm512_castps_pd(packs[k].raw), 1)));
    } else {
      return _mm256_add_pd(_mm512_castpd512_pd256(packs[k].raw), _mm512_extractf64x4_pd(packs[k].raw, 1));
    }
#else
    return packs[k].raw;
#endif
  };
  __m256d sums;
  if constexpr (std::is_same_v<Scalar, float>) {
    const __m256 pairs = _mm256_hadd_ps(_mm256_hadd_ps(half(0), half(1)), _mm256_hadd_ps(half(2), half(3)));
    sums = _mm256_cvtps_pd(_mm_add_ps(_mm256_castps256_ps128(pairs), _mm256_extractf128_ps(pairs, 1)));
  } else {
    const __m256d first = _mm256_hadd_pd(half(0), half(1)), second = _mm256_hadd_pd(half(2), half(3));
    sums = _mm256_add_pd(_mm256_permute2f128_pd(first, second, 0x21), _mm256_blend_pd(first, second, 0xC));
  }
  _mm256_storeu_pd(out, _mm256_add_pd(_mm256_loadu_pd(out), sums));
#else
  for (int k = 0; k < 4; ++k) out[k] += packs[k].sum();
#endif
}

/// Transposes a square of `width` packs in place.
template <class Scalar>
EIGEN_ALWAYS_INLINE void transpose(Pack<Scalar>* square) {
  constexpr int width = Pack<Scalar>::width;
#ifdef __GNUC__
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wignored-attributes"
#endif
  Eigen::internal::PacketBlock<typename Pack<Scalar>::Raw, width> block;
#ifdef __GNUC__
#pragma GCC diagnostic pop
#endif
  for (int i = 0; i < width; ++i) block.packet[i] = square[i].raw;
  Eigen::internal::ptranspose(block);
  for (int i = 0; i < width; ++i) square[i].raw = block.packet[i];
}

template <class Body, int... Indices>
EIGEN_ALWAYS_INLINE void unroll(const Body& body, std::integer_sequence<int, Indices...> /*indices*/) {
  (body(Indices), ...);
}

/// Calls `body(0)` to `body(Count - 1)` with no loop, so that arrays of packs stay in registers.
template <int Count, class Body>
EIGEN_ALWAYS_INLINE void unroll(const Body& body) {
  unroll(body, std::make_integer_sequence<int, Count>{});
}

/// Calls `body(std::integral_constant<int, count>)` for a run-time `count` from 1 to `Most`, so that a kernel
/// can keep that many accumulators in registers.
template <int Most, class Body>
EIGEN_ALWAYS_INLINE void with_constant(Index count, const Body& body) {
  if constexpr (Most > 1) {
    if (count < Most) return with_constant<Most - 1>(count, body);
  }
  body(std::integral_constant<int, Most>{});
}

}  // namespace ahuber::detail
