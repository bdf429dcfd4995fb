// The butterfly of a radix up to 16, on vectors.
#pragma once

#include <numeric>

#include "common/math/butterfly.h"
#include "cpu/kernels/cores/mixed_radix/points.h"

namespace jaxops::JAXOPS_ISA {

// Hides a pointer's origin from the optimiser. Otherwise the compiler keeps a pointer for each leg
// of a butterfly, and runs out of registers for them.
template <class T>
JAXOPS_INLINE T* opaque(T* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

// Returns the number of rows when a butterfly is seen as a matrix. A small or prime radix is one
// column.
constexpr int rows_of(int radix) {
  if (radix <= 5) return radix;
  for (int rows : {4, 3, 2}) {
    if (radix % rows == 0) return rows;
  }
  return radix;
}

// Returns the least k for which k % rows == row and k % columns == column.
constexpr int with_remainders(int row, int rows, int column, int columns) {
  int k = row;
  while (k % columns != column) k += rows;
  return k;
}

// Runs one butterfly, with inputs from read(leg) and outputs to write(leg, value). It reads each
// column only when it is needed and writes each row as soon as it is done, because compilers keep
// that order, and so spill less. If the matrix's sides are coprime, Good's prime-factor mapping of
// the legs saves the twiddles between the columns and the rows.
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
