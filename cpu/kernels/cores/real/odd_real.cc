#include "cpu/kernels/cores/real/odd_real.h"

#include "common/math/radices.h"
#include "cpu/kernels/cores/mixed_radix/roots.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {

// A short line is a single butterfly. In a longer one, a prime above 13 is preferred as the radix,
// because it would cost more within the parts' transforms than it does here.
int64_t odd_real_radix(int64_t length) {
  if (length <= cpu_tuning::kMaxUncutOddLength) return length;
  int64_t radix = 0, rest = length;
  for (int64_t factor = 3; factor <= cpu_tuning::kMaxStagePrime && (rest > 1 || factor < kMaxRadix);
       factor += 2) {
    if ((factor < kMaxRadix ? length : rest) % factor == 0) radix = factor;
    while (rest % factor == 0) rest /= factor;
  }
  return radix;
}

template <class T>
OddRealParts<T>::OddRealParts(int64_t length)
    : radix_(odd_real_radix(length)),
      half_(radix_ / 2),
      span_(length / radix_),
      roots_(half_matrix_of_roots<T>(radix_)) {
  const Roots<T> roots(length);
  for (int64_t t = 0; t < span_; ++t) {
    for (int64_t q = 1; q <= half_; ++q) twiddles_.push_back(roots(q * t));
  }
}

// Calls emit(q, sum) for each q below half_. The sum's real part is the dot product of the values'
// real parts with those of row q of the roots, and its imaginary part likewise. `Block` sums are
// made together, so that they share each load.
template <class T>
template <int Block, class Emit>
JAXOPS_INLINE void OddRealParts<T>::multiply_by_roots(const Points<T>* values, Emit&& emit) const {
  const int64_t half = half_;
  if constexpr (Block > 1) {
    if (half < Block) return multiply_by_roots<Block - 1>(values, emit);
  }
  for_each_block(half, Block, [&](int64_t first) JAXOPS_INLINED {
    Points<T> sums[Block] = {};
    // The matrix of roots is symmetric, so the block's roots can be read from one row.
    const Complex<T>* roots = roots_.data() + first;
    for (int64_t j = 0; j < half; ++j, roots += half) {
#pragma GCC unroll 4
      for (int i = 0; i < Block; ++i) {
        sums[i] = {sums[i].re + values[j].re * roots[i].re,
                   sums[i].im + values[j].im * roots[i].im};
      }
    }
#pragma GCC unroll 4
    for (int i = 0; i < Block; ++i) emit(first + i, sums[i]);
  });
}

template <class T>
void OddRealParts<T>::cut(const Vector<T>* line, Points<T>* parts) const {
  const int64_t radix = radix_, half = half_, span = span_;
  Points<T>* const folded = parts + count() * span;
  for (int64_t t = 0; t < span; ++t) {
    const Vector<T> first = line[t];
    Vector<T> total = first;
    for (int64_t j = 1; j <= half; ++j) {
      const Vector<T> low = line[t + j * span], high = line[t + (radix - j) * span];
      folded[j - 1] = {low + high, low - high};
      total += low + high;
    }
    parts[t] = {total, Vector<T>{}};
    const Complex<T>* const twiddles = twiddles_.data() + t * half;
    multiply_by_roots(folded, [&](int64_t q, const Points<T>& sum) JAXOPS_INLINED {
      parts[(q + 1) * span + t] = Points<T>{first + sum.re, sum.im} * twiddles[q];
    });
  }
}

template <class T>
void OddRealParts<T>::scatter(int64_t q, const Points<T>* part, Points<T>* half_spectrum) const {
  const int64_t radix = radix_, length = radix * span_;
  int64_t k = q;
  for (; 2 * k < length; k += radix) half_spectrum[k] = *part++;
  for (; q > 0 && k < length; k += radix) half_spectrum[length - k] = (*part++).conj();
  if (q == 0) half_spectrum[0].im = Vector<T>{};
}

template <class T>
void OddRealParts<T>::gather(int64_t q, const Points<T>* half_spectrum, Points<T>* part) const {
  const int64_t radix = radix_, length = radix * span_;
  int64_t k = q, t = 0;
  for (; 2 * k < length; k += radix) part[t++] = half_spectrum[k];
  for (; k < length; k += radix) part[t++] = half_spectrum[length - k].conj();
  if (q == 0) part[0].im = Vector<T>{};
}

template <class T>
void OddRealParts<T>::join(Points<T>* parts, T scale, Vector<T>* line) const {
  const int64_t radix = radix_, half = half_, span = span_;
  Points<T>* const turned = parts + count() * span;
  for (int64_t t = 0; t < span; ++t) {
    const Vector<T> first = parts[t].re;
    Vector<T> total = first;
    const Complex<T>* const twiddles = twiddles_.data() + t * half;
    for (int64_t q = 0; q < half; ++q) {
      // The point is doubled, because each part stands for its mirror image too.
      const Points<T> point = parts[(q + 1) * span + t] * twiddles[q].conj();
      turned[q] = point + point;
      total += turned[q].re;
    }
    line[t] = total * scale;
    multiply_by_roots(turned, [&](int64_t j, const Points<T>& sum) JAXOPS_INLINED {
      line[t + (j + 1) * span] = (first + sum.re + sum.im) * scale;
      line[t + (radix - 1 - j) * span] = (first + sum.re - sum.im) * scale;
    });
  }
}

template class OddRealParts<float>;
template class OddRealParts<double>;

}  // namespace jaxops::JAXOPS_ISA
