// Selected inversion: the entries of a banded matrix's inverse that lie within a band, from its LU
// factors. elimination.h describes the interface of an algorithm.
#pragma once

#include "common/banded/numbers.h"

namespace jaxops::banded {

// The transposed inverse is the gradient of the log-determinant, so this sweep is Eliminate in
// reverse. It reads a row of U, a column of multipliers and a pivot offset, and writes the gradient
// for the row that entered the elimination at that step.
//
// The state is the gradient for the rows that wait to be a pivot, which fills all but its first row
// and column. A step fills in those two, and then undoes the row exchange.
struct InvertBand {
  JAXOPS_HOST_DEVICE static constexpr int pitch(Widths w) { return w.width + 1; }
  JAXOPS_HOST_DEVICE static constexpr int ones(Widths) { return 0; }
  JAXOPS_HOST_DEVICE static constexpr int64_t state_size(Widths w) {
    return int64_t{w.lower + 1} * pitch(w);
  }

  template <class Team, class E, class W, class C>
  JAXOPS_ARITHMETIC static void step(W widths, E* __restrict old, E* __restrict next, const C* in,
                                     C out) {
    using R = RealOf<E>;
    const int lower = widths.lower, width = widths.width, pitch = width + 1;
    const Reciprocal<Team, E> inverse(in[0][0]);
    Team::sync();
    Team::each(lower, [&](int i) JAXOPS_INLINED {
      E* const row = old + (i + 1) * pitch;
      E sum{};
      Team::all(width, [&](int c) JAXOPS_INLINED { sum = sum - row[c + 1] * in[0][c + 1]; });
      row[0] = inverse.times(sum);
    });
    Team::each(width, [&](int c) JAXOPS_INLINED {
      E sum{};
      Team::all(lower,
                [&](int i) JAXOPS_INLINED { sum = sum - in[1][i] * old[(i + 1) * pitch + c + 1]; });
      old[c + 1] = sum;
    });
    Team::sync();
    E corner = inverse.times(from_real<E>(number<R>(1)));
    Team::all(lower,
              [&](int i) JAXOPS_INLINED { corner = corner - in[1][i] * old[(i + 1) * pitch]; });

    const R best = real(in[1][lower]);
    const auto at = [&](int i, int c)
                        JAXOPS_INLINED { return i + c ? old[i * pitch + c] : corner; };
    const auto exchanged = [&](int i, int c) JAXOPS_INLINED {
      if (i > 0) return select(best == number<R>(i), at(0, c), at(i, c));
      return pick<Team>(best, lower + 1, [&](int row) JAXOPS_INLINED { return at(row, c); });
    };
    Team::rows(lower, [&](int i) JAXOPS_INLINED {
      Team::columns(width,
                    [&](int c) JAXOPS_INLINED { next[(i + 1) * pitch + c + 1] = exchanged(i, c); });
    });
    Team::each(pitch, [&](int c) JAXOPS_INLINED { out[c] = exchanged(lower, c); });
  }
};

}  // namespace jaxops::banded
