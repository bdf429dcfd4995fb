#include "cpu/kernels/cores/stages.h"

#include <numeric>

#include "common/math/butterfly.h"
#include "common/math/radices.h"
#include "cpu/runtime/memory.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {
namespace {

// Left to itself, the compiler keeps a pointer for each leg, and runs out of registers for them.
template <class T>
JAXOPS_INLINE T* opaque(T* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

template <class T>
JAXOPS_INLINE void prefetch_points(const T* points) {
  for (size_t at = 0; at < sizeof(Points<T>); at += kCacheLine) prefetch(points + at / sizeof(T));
}

template <bool Interleaved, class T>
JAXOPS_INLINE Points<T> read_leg(const T* from, int64_t ahead) {
  if (Interleaved) prefetch_points(from + ahead);
  return load_points<Interleaved>(from);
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

// Legs q and radix - q share their cosine terms, and their sine terms up to sign. Several such
// pairs are summed at once, so that they share each load.
template <class T, class Read, class Write>
JAXOPS_INLINE void matrix_butterfly(const PrimeMatrix<T> matrix, Read&& read, Write&& write) {
  constexpr int kPairs = kVectorRegisters < 32 ? 2 : 4;
  const int radix = matrix.radix, half = radix / 2;
  Points<T> sums[cpu_tuning::kMaxStagePrime / 2], differences[cpu_tuning::kMaxStagePrime / 2];
  const Points<T> first = read(0);
  Points<T> total = first;
  for (int j = 0; j < half; ++j) {
    const Points<T> low = read(j + 1), high = read(radix - 1 - j);
    sums[j] = low + high, differences[j] = low - high;
    total = total + sums[j];
  }
  write(0, total);
  cover(half, kPairs, [&](int q) JAXOPS_INLINED {
    Points<T> even[kPairs], odd[kPairs];
    unroll<kPairs>([&](auto i)
                       JAXOPS_INLINED { even[i.value] = first, odd[i.value] = Points<T>{}; });
    // The matrix is symmetric, so the pairs' roots can be read from one row.
    const Complex<T>* roots = matrix.roots + q;
    for (int j = 0; j < half; ++j, roots += half) {
      unroll<kPairs>([&](auto i) JAXOPS_INLINED {
        even[i.value] = even[i.value] + sums[j] * roots[i.value].re;
        odd[i.value] = odd[i.value] + differences[j] * roots[i.value].im;
      });
    }
    unroll<kPairs>([&](auto i) JAXOPS_INLINED {
      write(q + i.value + 1, even[i.value] + odd[i.value].times_i());
      write(radix - 1 - q - i.value, even[i.value] - odd[i.value].times_i());
    });
  });
}

// The kernels for this radix take theirs from the stage's matrix.
constexpr int kAnyPrime = 0;

template <class T, int Radix, class Read, class Write>
JAXOPS_INLINE void run_butterfly(const PrimeMatrix<T> matrix, Read&& read, Write&& write) {
  if constexpr (Radix == kAnyPrime) {
    matrix_butterfly(matrix, read, write);
  } else {
    streamed_butterfly<T, Radix>(read, write);
  }
}

// Both kernels count points and their vectors in a single loop. With two, the compiler would hoist
// the twiddles out of the inner one, only to spill them.
template <class T, int Radix, bool Interleaved>
void run_twiddled(const TwiddledStage<T>& stage) {
  constexpr int64_t kVector = 2 * kLanes<T>;
  const PrimeMatrix<T> matrix = stage.matrix;
  const int radix = Radix == kAnyPrime ? matrix.radix : Radix;
  const StageSide<const T> in = stage.in;
  const int64_t leg = stage.out_leg, width = stage.width, span = stage.span;
  for (int64_t group = 0; group < stage.groups; ++group) {
    const T* point = in.data + group * radix * in.leg;
    const Complex<T>* twiddles = stage.twiddles;
    T* out = stage.out + group * radix * leg;
    T* const end = out + span * width * kVector;
    for (int64_t vector = 0; out < end; out += kVector) {
      const T* const from = opaque(point + smaller(vector, in.last_vector));
      T* const to = opaque(out);
      run_butterfly<T, Radix>(
          matrix,
          [&](int q) JAXOPS_INLINED { return read_leg<Interleaved>(from + q * in.leg, in.ahead); },
          [&](int q, const Points<T>& value) JAXOPS_INLINED {
            store_points<false>(to + q * leg, q == 0 ? value : value * twiddles[q - 1]);
          });
      if ((vector += kVector) == width * kVector) {
        vector = 0, point += in.step, twiddles += radix - 1;
      }
    }
  }
}

template <class T, int Radix, bool InterleavedIn, bool InterleavedOut>
void run_last(const LastStage<T>& stage) {
  constexpr int64_t kVector = 2 * kLanes<T>;
  const PrimeMatrix<T> matrix = stage.matrix;
  const int radix = Radix == kAnyPrime ? matrix.radix : Radix;
  const StageSide<const T> in = stage.in;
  const StageSide<T> out = stage.out;
  const int64_t vectors = stage.width * kVector;
  const T scale = stage.scale;
  const T* point = in.data;
  const int32_t *position = stage.positions, *const end = position + stage.count;
  for (int64_t vector = 0; position < end;) {
    const int64_t offset = smaller(vector, out.last_vector);
    const T* const from =
        opaque(point + (InterleavedIn ? smaller(vector, in.last_vector) : vector));
    T* const to = opaque(out.data + *position * out.step + offset);
    T* const first = *position == 0 ? stage.origin + offset : to;
    run_butterfly<T, Radix>(
        matrix,
        [&](int q) JAXOPS_INLINED { return read_leg<InterleavedIn>(from + q * in.leg, in.ahead); },
        [&](int q, const Points<T>& value) JAXOPS_INLINED {
          if (InterleavedOut) prefetch_points(to + q * out.leg + out.ahead);
          store_points<InterleavedOut>(q == 0 ? first : to + q * out.leg, value * scale);
        });
    if ((vector += kVector) == vectors) vector = 0, point += radix * in.leg, ++position;
  }
}

template <class T, int Radix>
constexpr StageKernels<T> kKernels{
    {run_twiddled<T, Radix, false>, run_twiddled<T, Radix, true>},
    {{run_last<T, Radix, false, false>, run_last<T, Radix, false, true>},
     {run_last<T, Radix, true, false>, run_last<T, Radix, true, true>}}};

}  // namespace

template <class T>
StageKernels<T> stage_kernels(int radix) {
#define JAXOPS_RETURN_IF(value) \
  if (radix == value) return kKernels<T, value>;
  JAXOPS_FOR_EACH_RADIX(JAXOPS_RETURN_IF)
#undef JAXOPS_RETURN_IF
  return radix == 1 ? kKernels<T, 1> : kKernels<T, kAnyPrime>;
}

template StageKernels<float> stage_kernels(int);
template StageKernels<double> stage_kernels(int);

}  // namespace jaxops::JAXOPS_ISA
