// Gaussian elimination with partial pivoting, and the solves with its factors.
//
// An algorithm is a struct that defines one step of a sweep (see sweep.h). Its state has
// state_size(widths) numbers. They start as zeros, except for a one at each of the first
// ones(widths) multiples of pitch(widths) + 1. A step reads the state `old` and writes the state
// `next`. The threads of a team (see numbers.h) may be one step apart until they reach the sync
// that each step contains.
#pragma once

#include "common/banded/numbers.h"

namespace jaxops::banded {

// Eliminates one column at each step. The state holds the `lower` rows that have not been a pivot
// yet, and room for the incoming row. It starts as the rows of an identity matrix that is imagined
// to precede the real one.
//
// If `Solves`, each row carries a right-hand side, and the step writes that and the row of U, both
// divided by the pivot. Those quotients can overflow, so a team that guards the range writes the
// row and then the right-hand side undivided.
template <bool Solves>
struct Eliminate {
  JAXOPS_HOST_DEVICE static constexpr int pitch(Widths w) { return w.width + 1 + Solves; }
  JAXOPS_HOST_DEVICE static constexpr int ones(Widths w) { return w.lower; }
  JAXOPS_HOST_DEVICE static constexpr int64_t state_size(Widths w) {
    return int64_t{w.lower + 2} * pitch(w);
  }

  template <class Team, class E, class W, class C>
  JAXOPS_ARITHMETIC static void step(W widths, E* __restrict old, E* __restrict next, const C* in,
                                     C out) {
    using R = RealOf<E>;
    const int lower = widths.lower, width = widths.width, pitch = width + 1 + Solves;
    Team::each(pitch, [&](int c) JAXOPS_INLINED {
      old[lower * pitch + c] = c <= width ? in[0][c] : in[1][0];
    });
    Team::sync();

    R largest = magnitude(old[0]), best{};
    Team::all(lower, [&](int i) JAXOPS_INLINED {
      const R size = magnitude(old[(i + 1) * pitch]);
      best = size > largest ? number<R>(i + 1) : best;
      largest = size > largest ? size : largest;
    });
    // With SIMD lanes or a state in registers, the pivot row is copied once, so that it need not be
    // selected again for each row that it updates.
    constexpr bool kSelects = Team::kHoldsRegisters || !std::is_floating_point_v<R>;
    E* pivots = old + (lower + 1) * pitch;
    if constexpr (kSelects) {
      Team::all(pitch, [&](int c) JAXOPS_INLINED {
        pivots[c] =
            pick<Team>(best, lower + 1, [&](int i) JAXOPS_INLINED { return old[i * pitch + c]; });
      });
    } else {
      pivots = old + static_cast<int>(best) * pitch;
    }

    const E pivot = pivots[0];
    const Reciprocal<Team, E> inverse(pivot);
    Team::rows(lower, [&](int i) JAXOPS_INLINED {
      // The row exchange moves the first row to where the pivot row was.
      const auto is_exchanged = best == number<R>(i + 1);
      const E* row = old + (i + 1) * pitch;
      if constexpr (!kSelects) row = is_exchanged ? old : row;
      const auto at = [&](int c) JAXOPS_INLINED {
        return kSelects ? select(is_exchanged, old[c], row[c]) : row[c];
      };
      const E factor = quotient(at(0), pivot, inverse);
      E* const updated = next + i * pitch;
      Team::columns(width,
                    [&](int c) JAXOPS_INLINED { updated[c] = at(c + 1) - factor * pivots[c + 1]; });
      Team::columns(1, [&](int) JAXOPS_INLINED {
        updated[width] = E{};
        if constexpr (Solves) {
          updated[width + 1] = at(width + 1) - factor * pivots[width + 1];
        } else {
          out[width + 1 + i] = factor;
        }
      });
    });
    constexpr bool kDivides = Solves && !Team::kGuardsRange;
    Team::each(kDivides ? width + 1 : pitch, [&](int c) JAXOPS_INLINED {
      out[c] = kDivides ? inverse.times(pivots[c ? c : width + 1]) : pivots[c];
    });
    if (!Solves)
      Team::each(1, [&](int) JAXOPS_INLINED { out[width + 1 + lower] = from_real<E>(best); });
  }
};

// The base of the algorithms whose state is a vector that starts as zeros.
struct OnVectors {
  JAXOPS_HOST_DEVICE static constexpr int pitch(Widths) { return 0; }
  JAXOPS_HOST_DEVICE static constexpr int ones(Widths) { return 0; }
  JAXOPS_HOST_DEVICE static constexpr int64_t state_size(Widths w) { return w.lower + w.width + 1; }
};

// Applies to a vector the row exchanges and eliminations that Eliminate applied to the matrix. Each
// step reads `lower` multipliers and a pivot offset.
struct ApplyLower : OnVectors {
  template <class Team, class E, class W, class C>
  JAXOPS_ARITHMETIC static void step(W widths, E* __restrict old, E* __restrict next, const C* in,
                                     C out) {
    using R = RealOf<E>;
    const int lower = widths.lower;
    Team::each(1, [&](int) JAXOPS_INLINED { old[lower] = in[1][0]; });
    Team::sync();
    const R best = real(in[0][lower]);
    const E pivot = pick<Team>(best, lower + 1, [&](int i) JAXOPS_INLINED { return old[i]; });
    Team::each(lower, [&](int i) JAXOPS_INLINED {
      next[i] = select(best == number<R>(i + 1), old[0], old[i + 1]) - in[0][i] * pivot;
    });
    Team::each(1, [&](int) JAXOPS_INLINED { out[0] = pivot; });
  }
};

// The transpose of ApplyLower. The sweep runs backwards, and writes an element once no remaining
// row exchange can reach it.
struct ApplyLowerTransposed : OnVectors {
  template <class Team, class E, class W, class C>
  JAXOPS_ARITHMETIC static void step(W widths, E* __restrict old, E* __restrict next, const C* in,
                                     C out) {
    using R = RealOf<E>;
    const int lower = widths.lower;
    Team::sync();
    E first = in[1][0];
    Team::all(lower, [&](int i) JAXOPS_INLINED {
      first = first - in[0][lower - 1 - i] * old[lower - 1 - i];
    });
    const R best = real(in[0][lower]);
    const auto at = [&](int i) JAXOPS_INLINED { return i == 0 ? first : old[i - 1]; };
    const E pivot = pick<Team>(best, lower + 1, at);
    Team::each(lower + 1, [&](int i) JAXOPS_INLINED {
      (i < lower ? next[i] : out[0]) = i == 0 ? pivot : select(best == number<R>(i), first, at(i));
    });
  }
};

// Forward or back substitution with a triangular matrix of bandwidth `width`. The diagonal is read
// if `columns` is 1, and taken to be ones if it is 0. The state accumulates what the unknowns found
// so far contribute to the next equations.
struct Substitute : OnVectors {
  template <class Team, class E, class W, class C>
  JAXOPS_ARITHMETIC static void step(W widths, E* __restrict old, E* __restrict next, const C* in,
                                     C out) {
    const int width = widths.width;
    Team::sync();
    E x = in[2][0] - old[0];
    if (widths.columns) x = Reciprocal<Team, E>(in[1][0]).times(x);
    Team::each(width, [&](int i) JAXOPS_INLINED {
      next[i] = i + 1 < width ? old[i + 1] + in[0][i] * x : in[0][i] * x;
    });
    Team::each(1, [&](int) JAXOPS_INLINED { out[0] = x; });
  }
};

}  // namespace jaxops::banded
