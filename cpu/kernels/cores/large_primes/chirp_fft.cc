#include "cpu/kernels/cores/large_primes/chirp_fft.h"

#include <cmath>

#include "cpu/kernels/cores/mixed_radix/roots.h"
#include "cpu/runtime/memory.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {
namespace {

// Returns the cheapest transform length at which the chirp convolution does not wrap around.
template <class T, bool IsRow>
int64_t padded_length(int64_t length) {
  // At a multiple of kUnit, both sides of the row's matrix (see row_fft.h) fill whole vectors, and
  // so do those of the filter's, which is made in double precision.
  constexpr int64_t kUnit = IsRow ? kLanes<T> * kLanes<T> : kLanes<double> * kLanes<double>;
  const int64_t least = ceil_div(2 * length - 1, kUnit);
  int64_t best = 0;
  double lowest = HUGE_VAL;
  for (int64_t fives = 1; fives < 2 * least; fives *= 5) {
    for (int64_t odd = fives; odd < 2 * least; odd *= 3) {
      const int64_t padded = (odd << ceil_log2(ceil_div(least, odd))) * kUnit;
      const double cost = padded * (ColumnFft<T>::cost(padded) + cpu_tuning::kCostOfChirps);
      if (cost < lowest) best = padded, lowest = cost;
    }
  }
  return best;
}

template <class T, bool IsRow>
auto make_stages(int64_t length) {
  const int64_t padded = padded_length<T, IsRow>(length);
  if constexpr (IsRow) {
    return RowFft<T>(padded, false);
  } else {
    return ColumnFft<T>(padded);
  }
}

// Returns `count` points rounded to T. If `IsRow`, they are packed into vectors, and the last
// vector is padded with zeros.
template <class T, bool IsRow>
auto table_of(const Complex<double>* points, int64_t count) {
  const auto point = [&](int64_t i) {
    return i < count ? Complex<T>{T(points[i].re), T(points[i].im)} : Complex<T>{0, 0};
  };
  std::vector<std::conditional_t<IsRow, Points<T>, Complex<T>>> table;
  for (int64_t i = 0; i < count; i += IsRow ? kLanes<T> : 1) {
    if constexpr (IsRow) {
      table.push_back(make_points<T>([&](int lane) { return point(i + lane); }));
    } else {
      table.push_back(point(i));
    }
  }
  return table;
}

// Sets to = conj?(conj?(from) * factors) * scale, for `count` vectors. Each conjugation is applied
// if its sign is -1.
template <bool IsRow, class T, class Factor>
void multiply(const T* from, const Factor* factors, T* to, int64_t count, T sign_before,
              T sign_after, T scale, const RowResources<T>& resources) {
  const auto some = [=](int, int64_t begin, int64_t end) {
    const T *const source = from, before = sign_before, real = scale,
                   imaginary = sign_after * scale;
    const Factor* const table = factors;
    T* const target = to;
    for (int64_t i = begin; i < end; ++i) {
      const Points<T> point = load_points<IsRow>(source + 2 * kLanes<T> * i);
      const Points<T> product = Points<T>{point.re, point.im * before} * table[i];
      store_points<IsRow>(target + 2 * kLanes<T> * i,
                          Points<T>{product.re * real, product.im * imaginary});
    }
  };
  resources.workers == 1 ? some(0, 0, count)
                         : resources.threads.for_ranges(resources.workers, count, some);
}

}  // namespace

// The filter is made in double precision, so that single precision rounds it only once.
template <class T, bool IsRow>
ChirpFft<T, IsRow>::ChirpFft(int64_t length)
    : length_(length), stages_(make_stages<T, IsRow>(length)) {
  const int64_t padded = stages_.length();
  const Roots<double> roots(2 * length);
  std::vector<Complex<double>> points(padded, {0, 0});
  for (int64_t j = 0, square = 0; j < length; square = (square + 2 * j++ + 1) % (2 * length)) {
    points[j] = roots(square);
  }
  chirp_ = table_of<T, IsRow>(points.data(), length);

  for (int64_t j = 0; j < length; ++j) points[(padded - j) % padded] = points[j] = points[j].conj();
  const RowFft<double> fft(padded, false);
  const Scratch work(fft.work_size() * sizeof(Points<double>));
  fft.run(&points[0].re, &points[0].re, 1.0 / padded, {work.data<Points<double>>(), Threads(), 1});
  filter_ = table_of<T, IsRow>(points.data(), padded);
}

template <class T, bool IsRow>
int64_t ChirpFft<T, IsRow>::footprint() const {
  return stages_.footprint() + (chirp_.size() + filter_.size()) * sizeof(Factor);
}

// Both the requested inverse transform and the one inside the convolution are computed as a forward
// transform between two conjugations.
template <class T, bool IsRow>
void ChirpFft<T, IsRow>::run(T* data, bool inverse, T scale,
                             const RowResources<T>& resources) const {
  constexpr int64_t kReals = 2 * kLanes<T>;
  T* const padded = reinterpret_cast<T*>(resources.work);
  const RowResources<T> rest{resources.work + padded_size(), resources.threads, resources.workers};
  const auto transform = [&] {
    if constexpr (IsRow) {
      stages_.run(padded, padded, 1, rest);
    } else {
      stages_.run(resources.work, false, 1, rest.work);
    }
  };
  const T sign = inverse ? -1 : 1;
  // The last points of a row may not fill a vector. They are multiplied in the padded buffer, which
  // has room for a whole one.
  const int64_t whole = length_ / kPointsPerVector, partial = chirp_.size() - whole;
  const int64_t tail_bytes = length_ % kPointsPerVector * sizeof(Complex<T>);
  T *const tail = data + whole * kReals, *const padded_tail = padded + whole * kReals;

  multiply<IsRow>(data, chirp_.data(), padded, whole, sign, T(1), T(1), resources);
  std::memset(padded_tail, 0, (padded_size() - whole) * sizeof(Points<T>));
  std::memcpy(padded_tail, tail, tail_bytes);
  multiply<IsRow>(padded_tail, chirp_.data() + whole, padded_tail, partial, sign, T(1), T(1),
                  resources);
  transform();
  multiply<IsRow>(padded, filter_.data(), padded, padded_size(), T(1), T(-1), T(1), resources);
  transform();
  multiply<IsRow>(padded, chirp_.data(), data, whole, T(-1), sign, scale, resources);
  multiply<IsRow>(padded_tail, chirp_.data() + whole, padded_tail, partial, T(-1), sign, scale,
                  resources);
  std::memcpy(tail, padded_tail, tail_bytes);
}

template class ChirpFft<float, false>;
template class ChirpFft<float, true>;
template class ChirpFft<double, false>;
template class ChirpFft<double, true>;

}  // namespace jaxops::JAXOPS_ISA
