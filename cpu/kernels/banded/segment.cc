#include "cpu/kernels/banded/segment.h"

#include "common/banded/algorithms.h"

namespace jaxops::JAXOPS_ISA {
namespace {

using namespace banded;

// Whether the algorithm takes the reciprocal of an entry. Only those that do need a second
// instantiation that guards the range.
template <class Algorithm>
constexpr bool kHasDivisors =
    std::is_same_v<Algorithm, Eliminate<true>> || std::is_same_v<Algorithm, Eliminate<false>> ||
    std::is_same_v<Algorithm, InvertBand> || std::is_same_v<Algorithm, Substitute>;

template <class Algorithm, class E>
void start(const Widths& widths, E* state) {
  for (int i = 0; i < Algorithm::state_size(widths); ++i)
    state[i] = first_state<Algorithm, E>(widths, i);
}

template <class Algorithm, class W, class E, bool GuardsRange>
void run(const Widths& given, const Segment<E>& shared, E* (&states)[2]) {
  // The compiler knows that no store aliases these local copies, so it can keep them in registers.
  Segment<E> segment = shared;
  const Widths widths = given;
  auto& cursors = segment.cursors;
  const auto advance = [&]() JAXOPS_INLINED {
    Alone<true>::all(kMaxSweepInputs + 1,
                     [&](int i) JAXOPS_INLINED { cursors[i].data += segment.steps[i]; });
  };
  if constexpr (kIsFixed<W>) {
    constexpr int kSize = kFixedStateSize<Algorithm, W>;
    E state[kSize];
#pragma GCC unroll 32
    for (int i = 0; i < kSize; ++i) state[i] = states[0][i];
    for (int64_t step = 0; step < segment.count; ++step, advance()) {
      E next[kSize] = {};
      Algorithm::template step<Alone<true, GuardsRange>>(W{}, state, next, cursors,
                                                         cursors[kMaxSweepInputs]);
#pragma GCC unroll 32
      for (int i = 0; i < kSize; ++i) state[i] = next[i];
    }
#pragma GCC unroll 32
    for (int i = 0; i < kSize; ++i) states[0][i] = state[i];
  } else {
    E *old = states[0], *next = states[1];
    for (int64_t step = 0; step < segment.count; ++step, advance(), std::swap(old, next)) {
      Algorithm::template step<Alone<false, GuardsRange>>(widths, old, next, cursors,
                                                          cursors[kMaxSweepInputs]);
    }
    states[0] = old, states[1] = next;
  }
}

}  // namespace

template <class E>
SweepKernel<E> kernel_of(const Sweep& sweep, bool guards_range) {
  SweepKernel<E> kernel{};
  with_algorithm(sweep, [&](auto algorithm, auto widths) {
    using Algorithm = decltype(algorithm);
    // Only a GPU cuts systems into partitions, so Reflect is not compiled for SIMD lanes.
    if constexpr (std::is_floating_point_v<RealOf<E>> || !std::is_same_v<Algorithm, Reflect>) {
      // Few lines need the range guards, so the guarded kernel is not specialised for fixed widths.
      kernel = {Algorithm::state_size(sweep.widths), start<Algorithm, E>,
                guards_range ? run<Algorithm, Widths, E, kHasDivisors<Algorithm>>
                             : run<Algorithm, decltype(widths), E, false>};
    }
  });
  return kernel;
}

#define JAXOPS_COMPILE(R)                                \
  template SweepKernel<R> kernel_of(const Sweep&, bool); \
  template SweepKernel<Complex<R>> kernel_of(const Sweep&, bool);
JAXOPS_COMPILE(float)
JAXOPS_COMPILE(double)
JAXOPS_COMPILE(Vector<float>)
JAXOPS_COMPILE(Vector<double>)

}  // namespace jaxops::JAXOPS_ISA
