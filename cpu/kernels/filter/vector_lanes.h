// The lanes of a SIMD vector, as common/filter/lane_batch.h describes them.
#pragma once

#include <algorithm>
#include <array>

#include "common/filter/sections.h"
#include "common/filter/wide.h"
#include "cpu/kernels/filter/doubles.h"
#include "cpu/kernels/lines/move_lines.h"
#include "cpu/kernels/simd/simd.h"
#include "cpu/runtime/memory.h"

namespace jaxops::JAXOPS_ISA {

template <class S>
struct VectorLanes {
  using Scalar = S;
  using Real = banded::RealOf<S>;
  static constexpr int kCount = kLanes<Real>, kWidth = sizeof(S) / sizeof(Real);
  template <class Part>
  using ElementOf = std::conditional_t<kWidth == 1, Part, Complex<Part>>;
  using Element = ElementOf<Vector<Real>>;
  using WidePart = std::conditional_t<sizeof(Real) == 4, DoublesPair, DoubleDouble<Doubles>>;
  using WideElement = ElementOf<WidePart>;
  using Rows = filtering::Rows<Element, 1>;
  using WideRows = filtering::Rows<WideElement, 1>;
  template <class T>
  using Each = std::array<T, kCount>;

  template <class Body>
  JAXOPS_INLINE static void each(Body&& body) {
    for (int lane = 0; lane < kCount; ++lane) body(lane);
  }

  static int64_t largest(const Each<int64_t>& values) {
    return *std::max_element(values.begin(), values.end());
  }

  JAXOPS_INLINE static S get(const Element& element, int lane) {
    return gather<S, Real>(&element, lane);
  }
  JAXOPS_INLINE static filtering::Wide<S> get(const WideElement& element, int lane) {
    return gather<filtering::Wide<S>, double>(&element, lane);
  }
  JAXOPS_INLINE static void set(Element& element, int lane, const S& value) {
    scatter<Real>(&element, lane, value);
  }
  JAXOPS_INLINE static void set(WideElement& element, int lane, const filtering::Wide<S>& value) {
    scatter<double>(&element, lane, value);
  }

  JAXOPS_INLINE static WideElement widened(const Element& element) {
    if constexpr (kWidth == 1)
      return widened_part(element);
    else
      return {widened_part(element.re), widened_part(element.im)};
  }

  template <bool Read>
  [[gnu::noinline]] static void move(const Each<S*>& starts, int64_t stride, int64_t first,
                                     int count, int ahead, Rows tile) {
    LineAddresses<Real, kCount> array;
    array.buffers = 1, array.width = kWidth, array.points = count, array.stride = stride * kWidth;
    array.has_next = false;
    for (int lane = 0; lane < kCount; ++lane)
      array.lines[0][lane] = reinterpret_cast<Real*>(starts[lane] + first * stride);
    Real* const buffer = reinterpret_cast<Real*>(tile.data);
    move_lines<Read>(array, &buffer);
    // Hardware prefetchers lose track of so many streams.
    for (int lane = 0; stride == 1 && ahead != 0 && lane < kCount; ++lane) {
      for (int at = 0; at < count; at += kCacheLine / sizeof(S))
        prefetch(starts[lane] + first + ahead + at);
    }
  }

 private:
  // A number of type T is made of parts of type P, and an element holds all lanes of each in turn.
  template <class T, class P>
  JAXOPS_INLINE static T gather(const void* element, int lane) {
    T value;
    for (size_t i = 0; i < sizeof(T) / sizeof(P); ++i)
      reinterpret_cast<P*>(&value)[i] = static_cast<const P*>(element)[i * kCount + lane];
    return value;
  }
  template <class P, class T>
  JAXOPS_INLINE static void scatter(void* element, int lane, const T& value) {
    for (size_t i = 0; i < sizeof(T) / sizeof(P); ++i)
      static_cast<P*>(element)[i * kCount + lane] = reinterpret_cast<const P*>(&value)[i];
  }

  JAXOPS_INLINE static WidePart widened_part(const Vector<Real>& part) {
    if constexpr (sizeof(Real) == 8) {
      return {Doubles{part}, Doubles{}};
    } else {
      const auto* const halves = reinterpret_cast<const Vector<float, kVectorBytes / 2>*>(&part);
      return {__builtin_convertvector(halves[0], Vector<double>),
              __builtin_convertvector(halves[1], Vector<double>)};
    }
  }
};

}  // namespace jaxops::JAXOPS_ISA
