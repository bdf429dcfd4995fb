// Reduces a buffer as a tree, whose order depends on nothing but the number of points.
#include "cpu/kernels/fusion/reduce.h"

#include "cpu/kernels/fusion/real_functions.h"

namespace jaxops::JAXOPS_ISA {
namespace {

// Reduces `count` points of `Width` vectors each to the first. Each round combines eight points
// into one.
template <int Width, class V, class Combine>
JAXOPS_INLINE void reduce_vectors(V* data, int64_t count, Combine combine) {
  for (; count > 1; count = ceil_div(count, 8)) {
    for (int64_t first = 0; first < count; first += 8) {
      for (int part = 0; part < Width; ++part) {
        const V* const points = data + first * Width + part;
        const auto pair = [&](int i) {
          return combine(points[i * Width], points[(i + 1) * Width]);
        };
        V total = points[0];
        if (first + 8 <= count) {
          total = combine(combine(pair(0), pair(2)), combine(pair(4), pair(6)));
        } else {
          for (int64_t i = 1; first + i < count; ++i) total = combine(total, points[i * Width]);
        }
        data[first / 8 * Width + part] = total;
      }
    }
  }
}

template <class T, class Combine>
[[gnu::flatten]] void reduce_with(const ReducePhase& phase, bool has_line_in_each_lane, T* buffer,
                                  T identity, Combine combine) {
  auto* const vectors = reinterpret_cast<Vector<T>*>(buffer);
  if (has_line_in_each_lane) {
    return phase.width == 1 ? reduce_vectors<1>(vectors, phase.count, combine)
                            : reduce_vectors<2>(vectors, phase.count, combine);
  }
  // A single line is filled up to whole vectors, whose lanes are combined last.
  const int64_t size = phase.count * phase.width, count = ceil_div(size, kLanes<T>);
  std::fill(buffer + size, buffer + count * kLanes<T>, identity);
  reduce_vectors<1>(vectors, count, combine);
  for (int lanes = kLanes<T> / 2; lanes >= phase.width; lanes /= 2)
    vectors[0] = combine(vectors[0], load<Vector<T>>(buffer + lanes));
}

}  // namespace

template <class T>
void reduce(const ReducePhase& phase, bool has_line_in_each_lane, T* buffer) {
  using V = Vector<T>;
  constexpr T kInfinity = std::numeric_limits<T>::infinity();
  const auto run = [&](T identity, auto combine) {
    reduce_with(phase, has_line_in_each_lane, buffer, identity, combine);
  };
  if (phase.combiner == Opcode::kAdd) return run(0, [](V a, V b) { return a + b; });
  if (phase.combiner == Opcode::kMaximum)
    return run(-kInfinity, [](V a, V b) { return maximum(a, b); });
  run(kInfinity, [](V a, V b) { return -maximum(-a, -b); });
}

template void reduce(const ReducePhase&, bool, float*);
template void reduce(const ReducePhase&, bool, double*);

}  // namespace jaxops::JAXOPS_ISA
