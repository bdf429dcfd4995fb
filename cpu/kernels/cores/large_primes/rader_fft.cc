#include "cpu/kernels/cores/large_primes/rader_fft.h"

#include <cmath>

#include "common/math/primes.h"
#include "cpu/kernels/cores/mixed_radix/roots.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {
namespace {

// Returns the powers of the prime's primitive root, modulo the prime.
std::vector<int32_t> powers_of_generator(int64_t prime) {
  const int64_t generator = primitive_root(prime);
  std::vector<int32_t> powers{1};
  for (int64_t power = generator; power != 1; power = power * generator % prime)
    powers.push_back(power);
  return powers;
}

}  // namespace

bool suits_rader(int64_t length) {
  using namespace cpu_tuning;
  const auto cost = ColumnFft<float>::cost;
  return length <= kMaxRaderLength && largest_prime_factor(length) == length &&
         part_without_stages(length - 1) == 1 &&
         cost(length - 1) <= cost(int64_t{1} << ceil_log2(length)) + kMaxExtraRaderCost;
}

// The filter is made in double precision, so that single precision rounds it only once.
template <class T>
RaderFft<T>::RaderFft(int64_t length) : stages_(length - 1), powers_(powers_of_generator(length)) {
  const int64_t count = length - 1;
  const Roots<double> roots(length);
  const ColumnFft<double> fft(count);
  std::vector<Points<double>> points(count + fft.work_size());
  for (int64_t m = 0; m < count; ++m) {
    const auto [re, im] = roots(powers_[(count - m) % count]);
    points[m] = {Vector<double>{re}, Vector<double>{im}};
  }
  fft.run(points.data(), false, 1, points.data() + count);
  // The filter's points are Gauss sums, whose moduli are known exactly. Rescaling them to those
  // removes part of their rounding error.
  filter_.push_back({T(-1.0 / count), 0});
  for (int64_t k = 1; k < count; ++k) {
    const double re = points[k].re[0], im = points[k].im[0];
    const double factor = std::sqrt(length / (re * re + im * im)) / count;
    filter_.push_back({T(re * factor), T(im * factor)});
  }
}

template <class T>
int64_t RaderFft<T>::footprint() const {
  return stages_.footprint() + filter_.size() * (sizeof(Complex<T>) + sizeof(int32_t));
}

// The convolution's second transform is a forward one too. That reverses its result, which puts it
// in the order of the generator's powers.
template <class T>
void RaderFft<T>::run(Points<T>* points, bool inverse, T scale, Points<T>* work) const {
  const int64_t count = stages_.length();
  const int32_t* const powers = powers_.data();
  const Complex<T>* const filter = filter_.data();
  for (int64_t m = 0; m < count; ++m) work[m] = {points[powers[m]].re, points[powers[m]].im};
  stages_.run(work, false, 1, work + count);
  const Points<T> first = points[0];
  points[0] = (first + work[0]) * scale;
  work[0] = first + work[0] * filter[0].re;
  for (int64_t k = 1; k < count; ++k) work[k] = work[k] * filter[k];
  stages_.run(work, false, 1, work + count);
  for (int64_t q = 0; q < count; ++q)
    points[inverse ? count + 1 - powers[q] : powers[q]] = work[q] * scale;
}

template class RaderFft<float>;
template class RaderFft<double>;

}  // namespace jaxops::JAXOPS_ISA
