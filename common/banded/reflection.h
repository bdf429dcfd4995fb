// Triangularises one partition of a long system by Householder reflections, so that the partitions
// can run in parallel. Partial pivoting would not do, because it lets the coupling to the previous
// partition grow exponentially.
//
// A partition's m equations have m + `width` unknowns, of which the first `width` are the previous
// partition's last. Each of those shared unknowns gets a copy, and an equation x - copy = 0. Each
// step writes one equation:
//
//   | width + 1 entries of R | width factors of the copies | `columns` right-hand sides |
//
// The last `width` equations then hold nothing but the copies and the last unknowns.
#pragma once

#include "common/banded/numbers.h"

namespace jaxops::banded {

struct Reflect {
  JAXOPS_HOST_DEVICE static constexpr int pitch(Widths w) { return 2 * w.width + 1 + w.columns; }
  JAXOPS_HOST_DEVICE static constexpr int ones(Widths w) { return w.width; }
  JAXOPS_HOST_DEVICE static constexpr int64_t state_size(Widths w) {
    return int64_t{w.width + 1} * pitch(w);
  }

  template <class Team, class E, class W, class C>
  JAXOPS_ARITHMETIC static void step(W widths, E* __restrict old, E* __restrict next, const C* in,
                                     C out) {
    using R = RealOf<E>;
    const int width = widths.width, sides = 2 * width + 1, pitch = sides + widths.columns;
    Team::each(pitch, [&](int c) JAXOPS_INLINED {
      old[width * pitch + c] = c <= width ? in[0][c] : c < sides ? E{} : in[1][c - sides];
    });
    Team::sync();

    // The leading column is scaled, so that its sum of squares neither overflows nor underflows.
    R total{}, squares{};
    Team::all(width + 1, [&](int i) JAXOPS_INLINED { total += magnitude(old[i * pitch]); });
    const R scale = total > kTiny<R> ? 1 / total : 0;
    Team::all(width + 1, [&](int i) JAXOPS_INLINED {
      const E x = old[i * pitch] * scale;
      squares += real(x * conj(x));
    });
    const E lead = old[0] * scale;
    const R norm = square_root(squares),
            size = kIsComplex<E> ? square_root(real(lead * conj(lead))) : magnitude(lead);
    const E first = kIsComplex<E> ? (size > kEpsilon<R> * kEpsilon<R> ? lead * (1 + norm / size)
                                                                      : from_real<E>(norm))
                                  : lead + from_real<E>(real(lead) < 0 ? -norm : norm);
    const R weight = norm > 0 ? 1 / (norm * (norm + size)) : 0;

    Team::each(pitch, [&](int c) JAXOPS_INLINED {
      E sum = conj(first) * old[c];
      Team::all(width, [&](int i) JAXOPS_INLINED {
        sum = sum + conj(old[(i + 1) * pitch] * scale) * old[(i + 1) * pitch + c];
      });
      sum = sum * weight;
      out[c] = old[c] - first * sum;
      Team::all(width, [&](int i) JAXOPS_INLINED {
        const E* const row = old + (i + 1) * pitch;
        next[i * pitch + (c == 0 ? width : c - (c <= width))] =
            c == 0 ? E{} : row[c] - row[0] * scale * sum;
      });
    });
  }

  template <class R>
  static constexpr R kTiny = std::numeric_limits<R>::min();
  template <class R>
  static constexpr R kEpsilon = std::numeric_limits<R>::epsilon();
};

}  // namespace jaxops::banded
