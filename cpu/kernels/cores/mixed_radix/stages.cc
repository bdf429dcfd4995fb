#include "cpu/kernels/cores/mixed_radix/stages.h"

#include "common/math/radices.h"
#include "cpu/kernels/cores/mixed_radix/streamed_butterfly.h"
#include "cpu/runtime/memory.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {
namespace {

template <class T>
JAXOPS_INLINE void prefetch_points(const T* points) {
  for (size_t at = 0; at < sizeof(Points<T>); at += kCacheLine) prefetch(points + at / sizeof(T));
}

template <Layout L, class T>
JAXOPS_INLINE Points<T> read_leg(const T* from, const StageSide<const T>& side) {
  if (L == kInterleaved) prefetch_points(from + side.ahead);
  return load_points<L == kInterleaved>(from);
}

template <Layout L, class T>
JAXOPS_INLINE void write_leg(T* to, const StageSide<T>& side, const Points<T>& value) {
  if constexpr (L == kInPackedRows) return store_packed_rows(to, side.pitch, value);
  if (L == kInterleaved) prefetch_points(to + side.ahead);
  store_points<L == kInterleaved>(to, value);
}

// Returns the offset, in layout L, of the vector of lines whose offset would be `planar` in
// kPlanar.
template <Layout L, class T>
JAXOPS_INLINE int64_t offset_of_vector(uint64_t planar, const StageSide<T>& side) {
  if constexpr (L == kPlanar) return planar;
  return smaller(L == kInPackedRows ? planar / kPackedRows : planar, side.last_vector);
}

// The butterfly of a large prime radix, as a product with its DFT matrix. Outputs q and radix - q
// share their cosine terms, and their sine terms up to sign. Several such pairs are summed at once,
// so that they share each load.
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
  for_each_block(half, kPairs, [&](int q) JAXOPS_INLINED {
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

// The template radix of the kernels that read their real radix from the stage's matrix at run time.
constexpr int kAnyPrime = 0;

template <class T, int Radix, class Read, class Write>
JAXOPS_INLINE void run_butterfly(const PrimeMatrix<T> matrix, Read&& read, Write&& write) {
  if constexpr (Radix == kAnyPrime) {
    matrix_butterfly(matrix, read, write);
  } else {
    streamed_butterfly<T, Radix>(read, write);
  }
}

// run_twiddled and run_last each count points and their vectors in a single loop. With two loops,
// the compiler would hoist the twiddles out of the inner one, only to spill them.
template <class T, int Radix, Layout In>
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
      const T* const from = opaque(point + offset_of_vector<In>(vector, in));
      T* const to = opaque(out);
      run_butterfly<T, Radix>(
          matrix, [&](int q) JAXOPS_INLINED { return read_leg<In>(from + q * in.leg, in); },
          [&](int q, const Points<T>& value) JAXOPS_INLINED {
            store_points<false>(to + q * leg, q == 0 ? value : value * twiddles[q - 1]);
          });
      if ((vector += kVector) == width * kVector) {
        vector = 0, point += in.step, twiddles += radix - 1;
      }
    }
  }
}

template <class T, int Radix, Layout In, Layout Out>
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
    const int64_t offset = offset_of_vector<Out>(vector, out);
    const T* const from = opaque(point + offset_of_vector<In>(vector, in));
    T* const to = opaque(out.data + *position * out.step + offset);
    T* const first = *position == 0 ? stage.origin + offset : to;
    run_butterfly<T, Radix>(
        matrix, [&](int q) JAXOPS_INLINED { return read_leg<In>(from + q * in.leg, in); },
        [&](int q, const Points<T>& value) JAXOPS_INLINED {
          write_leg<Out>(q == 0 ? first : to + q * out.leg, out, value * scale);
        });
    if ((vector += kVector) == vectors) vector = 0, point += radix * in.leg, ++position;
  }
}

template <class T, int Radix>
constexpr StageKernels<T> kKernels{
    {run_twiddled<T, Radix, kPlanar>, run_twiddled<T, Radix, kInterleaved>},
    {{run_last<T, Radix, kPlanar, kPlanar>, run_last<T, Radix, kPlanar, kInterleaved>,
      run_last<T, Radix, kPlanar, (kPackedRows > 1 ? kInPackedRows : kInterleaved)>},
     {run_last<T, Radix, kInterleaved, kPlanar>, run_last<T, Radix, kInterleaved, kInterleaved>}}};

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
