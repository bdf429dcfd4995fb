// Tells from a line's operands whether it needs subnormal numbers and a plan that guards against
// overflow and underflow.
//
// A flush to zero changes an entry, a multiplier or an unknown by less than the least normal
// number. That is no more than rounding does, so long as the magnitudes of the equations, the
// ratios between them and the largest unknown all stay above kSmall.
#pragma once

#include <algorithm>
#include <cstring>

#include "common/banded/banded.h"
#include "common/banded/numbers.h"

namespace jaxops::JAXOPS_ISA {

// `Parts` is the real numbers in an element: 1 for a real matrix and 2 for a complex one.
template <class T, int Parts>
class RangeCheck {
 public:
  // `sweep` is the plan's sweep that reads the problem's operands.
  RangeCheck(const Banded& problem, const Sweep& sweep) : problem_(problem), sweep_(sweep) {}

  bool is_extreme(const BandedLines::Starts& line) {
    if (line.of[0] != matrix_start_) {
      matrix_start_ = line.of[0];
      headroom_ = headroom_of(static_cast<const T*>(problem_.matrix) + matrix_start_ * Parts);
    }
    if (!(headroom_ >= 1)) return true;
    const T* const other = static_cast<const T*>(problem_.other) + line.of[1] * Parts;
    const Bits enough = reinterpreted<Bits>(1 / headroom_);
    Bits largest = 0;
    for_each_stream(BandedArray::kOther, other, [&](const T* first, int64_t count, int64_t stride) {
      // The scan grows geometrically, since most right-hand sides have a large enough entry among
      // their first few.
      for (int64_t begin = 0; begin < count && largest < enough; begin = 4 * begin + 1) {
        const int64_t end = smaller(4 * begin + 1, count);
        largest = std::max(largest, largest_of(first + begin * stride, end - begin, stride));
      }
    });
    return largest > 0 && largest < enough;
  }

 private:
  // Magnitudes are compared by their bits, because compilers vectorise the maximum only of
  // integers.
  using Bits = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

  template <class To, class From>
  static To reinterpreted(From value) {
    To result;
    std::memcpy(&result, &value, sizeof(result));
    return result;
  }

  static Bits size_of(const T* element) {
    constexpr Bits kAllButSign = std::numeric_limits<Bits>::max();
    return std::max(reinterpreted<Bits>(element[0]) & kAllButSign,
                    reinterpreted<Bits>(element[Parts - 1]) & kAllButSign);
  }

  static Bits largest_of(const T* first, int64_t count, int64_t stride) {
    Bits largest = 0;
    if (stride == Parts) {
      for (int64_t i = 0; i < count; ++i) largest = std::max(largest, size_of(first + i * Parts));
    } else {
      for (int64_t i = 0; i < count; ++i) largest = std::max(largest, size_of(first + i * stride));
    }
    return largest;
  }

  // Returns the factor by which all of the matrix's quantities stay above kSmall, for a right-hand
  // side of magnitude 1. The diagonal serves as a lower bound on the magnitudes of the equations.
  T headroom_of(const T* matrix) const {
    Bits least = reinterpreted<Bits>(T(1)), largest = least;
    if (!problem_.unit_diagonal) {
      const int64_t row = problem_.reads_lu() ? 0 : problem_.upper;
      const T* const diagonal = matrix + row * problem_.size * Parts;
      for (int64_t i = 0; i < problem_.size; ++i)
        least = std::min(least, size_of(diagonal + i * Parts));
    }
    for_each_stream(BandedArray::kMatrix, matrix,
                    [&](const T* first, int64_t count, int64_t stride) {
                      largest = std::max(largest, largest_of(first, count, stride));
                    });
    return reinterpreted<T>(least) / banded::kSmall<T> / reinterpreted<T>(largest);
  }

  // Calls visit(lowest address, count, stride) for each stream that the sweep reads from `array`.
  template <class Visit>
  void for_each_stream(BandedArray array, const T* line, const Visit& visit) const {
    for (const Streams& streams : sweep_.in) {
      for (int s = 0; streams.array == array && s < streams.count; ++s) {
        const Range steps = streams.steps(s);
        if (steps.begin >= steps.end) continue;
        const int64_t lowest = streams.step < 0 ? steps.end - 1 : steps.begin;
        visit(line + (streams.first + s * streams.pitch + lowest * streams.step) * Parts,
              steps.end - steps.begin, std::abs(streams.step) * Parts);
      }
    }
  }

  const Banded& problem_;
  const Sweep& sweep_;
  // The offset and the headroom of the last matrix checked, which the next lines may share.
  int64_t matrix_start_ = -1;
  T headroom_ = 0;
};

}  // namespace jaxops::JAXOPS_ISA
