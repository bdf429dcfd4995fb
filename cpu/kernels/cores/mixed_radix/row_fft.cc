#include "cpu/kernels/cores/mixed_radix/row_fft.h"

#include <cmath>

#include "cpu/kernels/cores/mixed_radix/matrix_cost.h"
#include "cpu/kernels/cores/mixed_radix/roots.h"
#include "cpu/runtime/memory.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {
namespace {

template <class T>
int64_t choose_rows(int64_t length) {
  int64_t best = 0;
  double least = HUGE_VAL;
  for (auto side = static_cast<int64_t>(std::sqrt(length)); side >= kLanes<T>; --side) {
    if (length % side != 0) continue;
    if (best != 0 && length / side > cpu_tuning::kMaxAspectRatio * side) break;
    for (int64_t rows : {side, length / side}) {
      const double cost = cost_of_matrix<T>(rows, length / rows, kLanes<T>);
      if (cost < least) best = rows, least = cost;
    }
  }
  return best;
}

}  // namespace

template <class T>
bool RowFft<T>::takes(int64_t length) {
  if (part_without_stages(length) > 1) return false;
  for (int64_t side = kLanes<T>; side * side <= length; ++side) {
    if (length % side == 0) return true;
  }
  return false;
}

template <class T>
RowFft<T>::RowFft(int64_t length, bool inverse)
    : rows_(choose_rows<T>(length)),
      columns_(length / rows_),
      inverse_(inverse),
      first_(rows_),
      second_(columns_),
      first_panels_(column_panels_for<T>(columns_, rows_, bytes())),
      second_panels_(column_panels_for<T>(rows_, columns_, bytes())) {
  const Roots<T> roots(length, inverse);
  const bool is_factored = bytes() > cpu_tuning::kMaxWholeTwiddleBytes;
  for (int64_t column = 0; column < columns_; ++column) {
    for_each_block(rows_, kLanes<T>, [&](int64_t row) {
      if (is_factored) coarse_twiddles_.push_back(roots(column * row));
      if (is_factored && row > 0) return;
      twiddles_.push_back(make_points<T>([&](int i) { return roots(column * (row + i)); }));
    });
  }
}

template <class T>
int64_t RowFft<T>::footprint() const {
  return first_.footprint() + second_.footprint() + twiddles_.size() * sizeof(Points<T>) +
         coarse_twiddles_.size() * sizeof(Complex<T>);
}

template <class T>
double RowFft<T>::occupancy() const {
  return occupancy_of_matrix(rows_, columns_, kLanes<T>);
}

// Returns the pitch of the transposed matrix, in vectors. A multiple of 8 is made odd, to keep the
// points of a column out of each other's cache sets.
template <class T>
int64_t RowFft<T>::padded_row_vectors() const {
  return row_vectors() | (row_vectors() % 8 == 0);
}

template <class T>
int64_t RowFft<T>::panel_work_size() const {
  const int64_t width = first_panels_.widest();
  return larger(rows_ * width + first_.work_size(width),
                second_.work_size(second_panels_.widest()));
}

template <class T>
bool RowFft<T>::transposes_into_output(bool in_place) const {
  return !in_place && rows_ % kLanes<T> == 0 &&
         bytes() >= cpu_tuning::kMinBytesTransposedIntoOutput;
}

template <class T>
int64_t RowFft<T>::work_size(bool in_place) const {
  return panel_work_size() +
         (transposes_into_output(in_place) ? 0 : columns_ * padded_row_vectors());
}

template <class T>
void RowFft<T>::run(const T* in, T* out, T scale, const RowResources<T>& resources) const {
  Points<T>* const work = resources.work;
  const int workers = resources.workers;
  // A long row would evict the next one before its turn, so a long row prefetches its own next
  // column panel instead.
  const Offsets ahead = bytes() <= cpu_tuning::kMaxPrefetchedRowBytes
                            ? resources.next_row
                            : Offsets{first_panels_.step(), second_panels_.step()};
  const int64_t share = panel_work_size();
  const Transposed between =
      transposes_into_output(in == out)
          ? Transposed{out, 2 * rows_}
          : Transposed{reinterpret_cast<T*>(work + share), padded_row_vectors() * 2 * kLanes<T>};
  const auto first = [&](int64_t panel, Points<T>* work) {
    run_first(panel, in, ahead.in, between, work);
  };
  const auto second = [&](int64_t panel, Points<T>* work) {
    const auto [begin, end] = second_panels_[panel];
    second_.run({between.data + 2 * begin, between.pitch, kPlanar},
                {out + 2 * begin, 2 * rows_, kInterleaved, ahead.out}, end - begin, inverse_, scale,
                work);
  };
  const Scratch helpers((workers - 1) * share * sizeof(Points<T>));
  const auto for_panels = [&](int64_t count, const auto& body) {
    const auto some = [&](int worker, int64_t begin, int64_t end) {
      Points<T>* const own = worker == 0 ? work : helpers.data<Points<T>>() + (worker - 1) * share;
      for (int64_t panel = begin; panel < end; ++panel) body(panel, own);
    };
    workers == 1 ? some(0, 0, count) : resources.threads.for_ranges(workers, count, some);
  };
  for_panels(first_panels_.count(), first);
  for_panels(second_panels_.count(), second);
}

template <class T>
void RowFft<T>::run_first(int64_t panel, const T* in, int64_t ahead, Transposed target,
                          Points<T>* work) const {
  const Range columns = first_panels_[panel];
  const int64_t lines = columns.end - columns.begin, width = ceil_div(lines, kLanes<T>);
  first_.run({in + 2 * columns.begin, 2 * columns_, kInterleaved, ahead},
             {reinterpret_cast<T*>(work), width * 2 * kLanes<T>, kPlanar}, lines, inverse_, 1,
             work + rows_ * width);
  coarse_twiddles_.empty() ? transpose<false>(work, columns, target)
                           : transpose<true>(work, columns, target);
}

// Stores a transformed column panel transposed, and multiplied by the twiddles. It takes the panel
// in squares of one vector by one vector, and each square a subvector of columns at a time.
template <class T>
template <bool IsFactored>
[[gnu::flatten]] void RowFft<T>::transpose(const Points<T>* tile, Range columns,
                                           Transposed target) const {
  constexpr int kSide = kNarrowLanes<T>, kWide = kLanes<T>;
  const int64_t lines = columns.end - columns.begin, width = ceil_div(lines, kWide);
  const int64_t vectors = row_vectors(), last_row = rows_ - kWide;
  const Points<T>* const fine = twiddles_.data();
  const Complex<T>* const coarse = coarse_twiddles_.data();
  for (int64_t across = 0; across < width; ++across) {
    const int64_t first_column = columns.begin + smaller(across * kWide, lines - kWide);
    for (int64_t down = 0; down < vectors; ++down) {
      const Points<T>* const square = tile + smaller(down * kWide, last_row) * width + across;
#pragma GCC unroll 1
      for (int first_lane = 0; first_lane < kWide; first_lane += kSide) {
        Vector<T> parts[2][kSide];
#pragma GCC unroll 2
        for (int part = 0; part < 2; ++part) {
#pragma GCC unroll 4
          for (int i = 0; i < kSide; ++i) {
            parts[part][i] = load_subvectors<Vector<T>>([&](int subvector) {
              const Points<T>* const row = square + point_in_lane<T>(subvector * kSide + i) * width;
              return reinterpret_cast<const T*>(row) + part * kWide + first_lane;
            });
          }
          transpose_subvectors(parts[part]);
        }
#pragma GCC unroll 4
        for (int i = 0; i < kSide; ++i) {
          const int64_t column = first_column + first_lane / 2 + point_in_lane<T>(i);
          const int64_t index = column * vectors + down;
          const Points<T> twiddle = IsFactored ? fine[column] * coarse[index] : fine[index];
          store_points<false>(target.data + column * target.pitch + down * 2 * kWide,
                              Points<T>{parts[0][i], parts[1][i]} * twiddle);
        }
      }
    }
  }
}

template class RowFft<float>;
template class RowFft<double>;

}  // namespace jaxops::JAXOPS_ISA
