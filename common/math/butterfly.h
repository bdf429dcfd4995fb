// Small forward DFTs on registers, unrolled at compile time with their twiddles as constants.
#pragma once

#include "common/math/complex.h"
#include "common/math/integers.h"
#include "common/math/turns.h"

namespace jaxops {

template <int Value>
struct Constant {
  static constexpr int value = Value;
};

template <int Count, int Index = 0, class Body>
JAXOPS_ARITHMETIC void unroll(Body&& body) {
  if constexpr (Index < Count) {
    body(Constant<Index>{});
    unroll<Count, Index + 1>(body);
  }
}

// Returns value * exp(-2 pi i K / N).
template <class Real, int K, int N, class T>
JAXOPS_ARITHMETIC Complex<T> rotate(const Complex<T>& value) {
  if constexpr (K == 0) {
    return value;
  } else if constexpr (4 * K == N) {
    return {value.im, -value.re};
  } else if constexpr (2 * K == N) {
    return {-value.re, -value.im};
  } else {
    constexpr Complex<Real> kRoot = unit_root<Real>(K, N);
    return value * kRoot;
  }
}

namespace butterfly_detail {

JAXOPS_HOST_DEVICE constexpr int first_factor(int n) {
  if (n > 4 && n % 4 == 0) return 4;
  int factor = smaller(n, 2);
  while (n % factor != 0) ++factor;
  return factor;
}

// The DFT of an odd prime length N, in place. Outputs k and N - k share their cosine terms, and
// their sine terms up to sign.
template <class Real, int N, class T>
JAXOPS_ARITHMETIC void odd_prime(Complex<T> (&values)[N]) {
  constexpr int kHalf = N / 2;
  Complex<T> sums[kHalf], differences[kHalf];
  const Complex<T> first = values[0];
  unroll<kHalf>([&](auto j) JAXOPS_INLINED {
    sums[j.value] = values[j.value + 1] + values[N - 1 - j.value];
    differences[j.value] = values[j.value + 1] - values[N - 1 - j.value];
    values[0] = values[0] + sums[j.value];
  });
  unroll<kHalf>([&](auto output) JAXOPS_INLINED {
    constexpr int kOutput = decltype(output)::value + 1;
    Complex<T> even = first, odd{};
    unroll<kHalf>([&](auto input) JAXOPS_INLINED {
      constexpr int kInput = decltype(input)::value;
      constexpr Real kCos = cos_turns(kOutput * (kInput + 1), N);
      constexpr Real kSin = sin_turns(kOutput * (kInput + 1), N);
      even = even + sums[kInput] * kCos;
      odd = kInput == 0 ? differences[0] * kSin : odd + differences[kInput] * kSin;
    });
    values[kOutput] = even - odd.times_i();
    values[N - kOutput] = even + odd.times_i();
  });
}

}  // namespace butterfly_detail

// The forward DFT of N values, in place. `Real` is T, or T's element type if T is a SIMD vector.
template <class Real, int N, class T>
JAXOPS_ARITHMETIC void butterfly(Complex<T> (&values)[N]) {
  using namespace butterfly_detail;
  constexpr int kRows = first_factor(N), kColumns = N / kRows;
  if constexpr (N == 2) {
    const Complex<T> sum = values[0] + values[1];
    values[1] = values[0] - values[1];
    values[0] = sum;
  } else if constexpr (kColumns == 1) {
    if constexpr (N > 1) odd_prime<Real>(values);
  } else {
    Complex<T> rows[kRows][kColumns];
    unroll<kColumns>([&](auto column) JAXOPS_INLINED {
      constexpr int kColumn = decltype(column)::value;
      Complex<T> part[kRows];
      unroll<kRows>([&](auto row) JAXOPS_INLINED {
        part[row.value] = values[row.value * kColumns + kColumn];
      });
      butterfly<Real>(part);
      unroll<kRows>([&](auto row) JAXOPS_INLINED {
        constexpr int kRow = decltype(row)::value;
        rows[kRow][kColumn] = rotate<Real, kRow * kColumn, N>(part[kRow]);
      });
    });
    unroll<kRows>([&](auto row) JAXOPS_INLINED {
      constexpr int kRow = decltype(row)::value;
      butterfly<Real>(rows[kRow]);
      unroll<kColumns>([&](auto column) JAXOPS_INLINED {
        values[kRow + kRows * column.value] = rows[kRow][column.value];
      });
    });
  }
}

}  // namespace jaxops
