#include "cpu/kernels/cores/mixed_radix/packed_rows_fft.h"

#include <cmath>

#include "common/math/radices.h"
#include "cpu/kernels/cores/mixed_radix/matrix_cost.h"
#include "cpu/kernels/cores/mixed_radix/roots.h"
#include "cpu/kernels/cores/mixed_radix/streamed_butterfly.h"
#include "cpu/runtime/memory.h"

namespace jaxops::JAXOPS_ISA {
namespace {

// Returns the rows of the line's matrix, which is the radix of the first stage, or 0 if no radix
// fits.
template <class T>
int64_t choose_rows(int64_t length) {
  constexpr int kSide = kNarrowLanes<T>;
  int64_t best = 0;
  double least = HUGE_VAL;
  for (int rows = kSide; rows <= kMaxRadix && rows * kSide <= length; ++rows) {
    if (length % rows != 0 || !is_radix(rows)) continue;
    const double cost = cost_of_matrix<T>(rows, length / rows, kSide);
    if (cost < least) best = rows, least = cost;
  }
  return best;
}

}  // namespace

template <class T>
bool PackedRowsFft<T>::takes(int64_t length) {
  return part_without_stages(length) == 1 && choose_rows<T>(length) > 0;
}

template <class T>
PackedRowsFft<T>::PackedRowsFft(int64_t length, bool inverse)
    : rows_(choose_rows<T>(length)),
      columns_(length / rows_),
      inverse_(inverse),
      second_(columns_) {
  constexpr int kSide = kNarrowLanes<T>;
#define JAXOPS_TAKE_IF(radix)   \
  if constexpr (radix >= kSide) \
    if (rows_ == radix) first_ = &PackedRowsFft::run_first<radix>;
  JAXOPS_FOR_EACH_RADIX(JAXOPS_TAKE_IF)
#undef JAXOPS_TAKE_IF
  const Roots<T> roots(length, inverse);
  for (int64_t column = 0; column < columns_; ++column) {
    for_each_block(rows_, kSide, [&](int64_t row) {
      for (int i = 0; i < kSide; ++i) twiddles_.push_back(roots(column * (row + i)).re);
      for (int i = 0; i < kSide; ++i) twiddles_.push_back(roots(column * (row + i)).im);
    });
  }
}

template <class T>
double PackedRowsFft<T>::occupancy() const {
  return occupancy_of_matrix(rows_, columns_, kNarrowLanes<T>);
}

template <class T>
void PackedRowsFft<T>::run(const PackedRows<T>& packed, T scale, Points<T>* work) const {
  (this->*first_)(packed, work);
  second_.run({reinterpret_cast<T*>(work), row_vectors() * 2 * kLanes<T>, kPlanar},
              {packed.out, 2 * rows_, kInPackedRows, 0, packed.pitch.out}, rows_, inverse_, scale,
              work + columns_ * row_vectors());
}

template <class T>
template <int Rows>
void PackedRowsFft<T>::run_first(const PackedRows<T>& shared, Points<T>* transposed) const {
  constexpr int kSide = kNarrowLanes<T>, kVectors = ceil_div(Rows, kSide);
  // The compiler knows that no store aliases these local copies, so it can keep them in registers.
  const PackedRows<T> packed = shared;
  const T* const all_twiddles = twiddles_.data();
  // The inverse transform is the forward one with all butterfly inputs but the first in reverse
  // order.
  const int64_t leg = inverse_ ? -2 * columns_ : 2 * columns_, start = inverse_ ? 2 * length() : 0;
  for_each_block(columns_, kSide, [&](int64_t column) JAXOPS_INLINED {
    const T *const first = packed.in + 2 * column, *const from = opaque(first + start);
    Points<T> values[Rows];
    streamed_butterfly<T, Rows>(
        [&](int q) JAXOPS_INLINED {
          return load_packed_rows(q == 0 ? first : from + q * leg, packed.pitch.in);
        },
        [&](int q, const Points<T>& value) JAXOPS_INLINED { values[q] = value; });
    const T* const twiddles = all_twiddles + column * kVectors * 2 * kSide;
    Points<T>* const to = transposed + column * kVectors;
#pragma GCC unroll 8
    for (int down = 0; down < kVectors; ++down) {
      const int row = smaller(down * kSide, Rows - kSide);
      Vector<T> re[kSide], im[kSide];
#pragma GCC unroll 4
      for (int i = 0; i < kSide; ++i) re[i] = values[row + i].re, im[i] = values[row + i].im;
      transpose_subvectors(re), transpose_subvectors(im);
#pragma GCC unroll 4
      for (int i = 0; i < kSide; ++i) {
        const T* const twiddle = twiddles + (i * kVectors + down) * 2 * kSide;
        to[i * kVectors + down] =
            Points<T>{re[i], im[i]} * Points<T>{repeat_subvector<Vector<T>>(twiddle),
                                                repeat_subvector<Vector<T>>(twiddle + kSide)};
      }
      const int64_t done = (column * Rows + row * kSide) * 2 * kPackedRows;
#pragma GCC unroll 8
      for (int at = 0; at < 2 * kSide * kLanes<T>; at += kCacheLine / sizeof(T)) {
        prefetch_into_l1(packed.next_input + done + at);
        prefetch_into_l1(packed.result + done + at);
      }
    }
  });
}

// Packed rows need vectors of several subvectors.
#ifdef __AVX2__
template class PackedRowsFft<float>;
template class PackedRowsFft<double>;
#endif

}  // namespace jaxops::JAXOPS_ISA
