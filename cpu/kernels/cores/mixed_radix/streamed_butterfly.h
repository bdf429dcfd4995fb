// The butterfly of a radix up to 16, on vectors.
#pragma once

#include <numeric>

#include "common/math/butterfly.h"
#include "cpu/kernels/cores/mixed_radix/points.h"

namespace jaxops::JAXOPS_ISA {

// Left to itself, the compiler keeps a pointer for each leg, and runs out of registers for them.
template <class T>
JAXOPS_INLINE T* opaque(T* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

// The length of the columns when a butterfly is seen as a matrix; the radix itself if it is small.
constexpr int rows_of(int radix) {
  if (radix <= 5) return radix;
  for (int rows : {4, 3, 2}) {
    if (radix % rows == 0) return rows;
  }
  return radix;
}

// The k that leaves those remainders.
constexpr int with_remainders(int row, int rows, int column, int columns) {
  int k = row;
  while (k % columns != column) k += rows;
  return k;
}

// A butterfly from read(leg) to write(leg, value). It reads each column only when it is needed and
// writes each row as soon as it is done, because compilers keep that order, and so spill less.
// With sides that share no factor, Good's mapping of the legs saves the twiddles between the two.
template <class T, int Radix, class Read, class Write>
JAXOPS_INLINE void streamed_butterfly(Read&& read, Write&& write) {
  constexpr int kRows = rows_of(Radix), kColumns = Radix / kRows;
  constexpr bool kIsCoprime = std::gcd(kRows, kColumns) == 1;
  Points<T> matrix[kRows][kColumns];
  unroll<kColumns>([&](auto column) JAXOPS_INLINED {
    constexpr int kColumn = decltype(column)::value;
    Points<T> values[kRows];
    unroll<kRows>([&](auto row) JAXOPS_INLINED {
      values[row.value] = read((row.value * kColumns + kColumn * (kIsCoprime ? kRows : 1)) % Radix);
    });
    if constexpr (kRows > 1) butterfly<T>(values);
    unroll<kRows>([&](auto row) JAXOPS_INLINED {
      constexpr int kTurns = kIsCoprime ? 0 : decltype(row)::value * kColumn;
      matrix[row.value][kColumn] = rotate<T, kTurns, Radix>(values[row.value]);
    });
  });
  unroll<kRows>([&](auto row) JAXOPS_INLINED {
    constexpr int kRow = decltype(row)::value;
    if constexpr (kColumns > 1) butterfly<T>(matrix[kRow]);
    unroll<kColumns>([&](auto column) JAXOPS_INLINED {
      constexpr int kColumn = decltype(column)::value;
      constexpr int kLeg =
          kIsCoprime ? with_remainders(kRow, kRows, kColumn, kColumns) : kRow + kRows * kColumn;
      write(kLeg, matrix[kRow][kColumn]);
    });
  });
}

}  // namespace jaxops::JAXOPS_ISA
