// The sweep algorithms for the Cholesky factor of a banded matrix, column by column, and for its
// derivatives. `width` is the bandwidth. elimination.h describes the interface of an algorithm.
#pragma once

#include "common/banded/numbers.h"

namespace jaxops::banded {

// The base of the algorithms whose state is a square matrix followed by one column of workspace.
// The square's last row and column stay zero.
struct OnSquares {
  JAXOPS_HOST_DEVICE static constexpr int pitch(Widths w) { return w.width + 1; }
  JAXOPS_HOST_DEVICE static constexpr int ones(Widths) { return 0; }
  JAXOPS_HOST_DEVICE static constexpr int64_t state_size(Widths w) {
    return int64_t{w.width + 2} * pitch(w);
  }
};

// The Cholesky factorisation. Row i of the state accumulates what the finished columns subtract
// from row i of the columns that follow.
struct Cholesky : OnSquares {
  template <class Team, class E, class W, class C>
  JAXOPS_ARITHMETIC static void step(W widths, E* __restrict old, E* __restrict next, const C* in,
                                     C out) {
    using R = RealOf<E>;
    const int width = widths.width, pitch = width + 1;
    E* const column = old + pitch * pitch;
    Team::sync();
    Team::each(pitch, [&](int i) JAXOPS_INLINED { column[i] = in[0][i] - old[i * pitch]; });
    Team::sync();
    // The state is updated with the pivot and not its root, so that the next column does not wait
    // for the square root.
    const R pivot = real(column[0]) > 0 ? real(column[0]) : R{} + NAN, root = square_root(pivot);
    Team::rows(width, [&](int i) JAXOPS_INLINED {
      const E factor = divided(column[i + 1], pivot);
      Team::columns(i + 1, [&](int j) JAXOPS_INLINED {
        next[i * pitch + j] = old[(i + 1) * pitch + j + 1] + factor * conj(column[j + 1]);
      });
    });
    const R scale = 1 / root;
    Team::each(pitch, [&](int i) JAXOPS_INLINED {
      out[i] = i == 0 ? from_real<E>(root) : column[i] * scale;
    });
  }

  template <class E, class R>
  JAXOPS_ARITHMETIC static E divided(const E& x, const R& divisor) {
    if constexpr (kIsComplex<E>)
      return {x.re / divisor, x.im / divisor};
    else
      return x / divisor;
  }
};

// Computes the tangent of the Cholesky factor from the factor and a tangent of the matrix.
struct CholeskyTangent : OnSquares {
  template <class Team, class E, class W, class C>
  JAXOPS_ARITHMETIC static void step(W widths, E* __restrict old, E* __restrict next, const C* in,
                                     C out) {
    using R = RealOf<E>;
    const int width = widths.width, pitch = width + 1;
    E* const change = old + pitch * pitch;
    Team::sync();
    const R scale = 1 / real(in[0][0]), diagonal = real(in[1][0] - old[0]) * (scale / 2);
    Team::each(pitch, [&](int i) JAXOPS_INLINED {
      out[i] = change[i] = i == 0 ? from_real<E>(diagonal)
                                  : (in[1][i] - old[i * pitch] - in[0][i] * diagonal) * scale;
    });
    Team::sync();
    Team::rows(width, [&](int i) JAXOPS_INLINED {
      const E own = in[0][i + 1], own_change = change[i + 1];
      Team::columns(i + 1, [&](int j) JAXOPS_INLINED {
        next[i * pitch + j] = old[(i + 1) * pitch + j + 1] + own_change * conj(in[0][j + 1]) +
                              own * conj(change[j + 1]);
      });
    });
  }
};

// The transpose of CholeskyTangent. The sweep runs backwards and its streams are in reverse order
// too, so the diagonal's stream is the last. The state is the Hermitian matrix of the results
// already written for the next `width` columns.
struct CholeskyCotangent : OnSquares {
  template <class Team, class E, class W, class C>
  JAXOPS_ARITHMETIC static void step(W widths, E* __restrict old, E* __restrict next, const C* in,
                                     C out) {
    using R = RealOf<E>;
    const int width = widths.width, pitch = width + 1;
    E* const column = old + pitch * pitch;
    const auto below = [&](const C& streams, int i)
                           JAXOPS_INLINED { return streams[width - 1 - i]; };
    Team::sync();
    const R scale = 1 / real(in[0][width]);
    Team::each(width, [&](int i) JAXOPS_INLINED { column[i] = below(in[1], i); });
    Team::all(width, [&](int j) JAXOPS_INLINED {
      const E factor = conj(below(in[0], width - 1 - j));
      const E* const row = old + (width - 1 - j) * pitch;
      Team::each(width, [&](int i) JAXOPS_INLINED { column[i] = column[i] - row[i] * factor; });
    });
    Team::sync();
    R sum{};
    Team::all(width, [&](int i) JAXOPS_INLINED { sum += real(column[i] * below(in[0], i)); });
    const R diagonal = (real(in[1][width]) - sum * scale) * scale;
    Team::rows(width - 1, [&](int i) JAXOPS_INLINED {
      Team::columns(width - 1, [&](int j) JAXOPS_INLINED {
        next[(i + 1) * pitch + j + 1] = old[i * pitch + j];
      });
    });
    Team::each(width, [&](int i) JAXOPS_INLINED {
      const E result = out[width - 1 - i] = column[i] * scale;
      if (i + 1 < width) next[i + 1] = result, next[(i + 1) * pitch] = conj(result);
    });
    Team::each(1, [&](int) JAXOPS_INLINED {
      next[0] = from_real<E>(diagonal), out[width] = from_real<E>(diagonal / 2);
    });
  }
};

}  // namespace jaxops::banded
