// Gaussian elimination of a tridiagonal system, in an order that many threads can share.
//
// A reduced block stands for a run of equations whose inner unknowns have been eliminated. Two
// equations are left, in the two unknowns around each end of the run. Joining two reduced blocks
// eliminates the pair of unknowns that they share:
//
//   unknowns    o o . . . . . . o o . . . . . . o o
//   blocks       [---- left ----] [--- right ---]
//   joined       [------------------------------]
//
// Each unknown is eliminated from all the equations that hold it, with the largest entry as the
// pivot. So this is partial pivoting with the columns in another order. An entry changes only a few
// times on each level of a tree of joins, which keeps it from growing.
#pragma once

#include "common/banded/numbers.h"

namespace jaxops::banded {

// An equation is its coefficients and then its right-hand side.
template <class E, int Size>
struct Equation {
  E at[Size];

  JAXOPS_ARITHMETIC void multiply_by(RealOf<E> factor) {
    JAXOPS_UNROLLED
    for (int c = 0; c < Size; ++c) at[c] = at[c] * factor;
  }
};

// The values of the two unknowns around a reduced block's end, and then of the two around its
// start.
template <class E>
struct Boundary {
  E at[4];
};

template <class E>
struct ReducedBlock {
  Equation<E, 5> rows[2];  // The coefficients are in the order of Boundary.
};

// Scales down an equation whose entries are near overflow, since entries may grow more in this
// order of elimination than in LAPACK's. Scaling it any further would upset the choice of pivots.
template <class E>
JAXOPS_ARITHMETIC void leave_headroom(Equation<E, 4>& equation) {
  constexpr RealOf<E> kGrowth = 16, kLargest = Limits<E>::max() / kGrowth;
  bool is_at_top = false;
  JAXOPS_UNROLLED
  for (int c = 0; c < 4; ++c) is_at_top |= magnitude(equation.at[c]) > kLargest;
  if (is_at_top) equation.multiply_by(1 / kGrowth);
}

// Returns x / pivot. The quotient is exact wherever it can be, so that a row which is a multiple of
// another leaves a pivot of zero. A GPU's own division would be slow for the many entries that are
// zero.
template <class E>
JAXOPS_ARITHMETIC E multiplier(const E& x, const E& pivot,
                               const PlainReciprocal<E>& its_reciprocal) {
  if constexpr (kIsComplex<E>) {
    return quotient(x, pivot, its_reciprocal);
  } else {
    const E estimate = its_reciprocal.times(x);
    return std::fma(std::fma(-estimate, pivot, x), its_reciprocal.value, estimate);
  }
}

// Eliminates the first unknown from `rows`, which leaves `rest`. Returns the pivot's equation, with
// the pivot replaced by its reciprocal.
template <class E, int Count, int Size>
JAXOPS_ARITHMETIC Equation<E, Size> eliminate(const Equation<E, Size> (&rows)[Count],
                                              Equation<E, Size - 1> (&rest)[Count - 1]) {
  Equation<E, Size> pivot = rows[0], others[Count - 1];
  JAXOPS_UNROLLED
  for (int r = 1; r < Count; ++r) {
    const bool is_larger = magnitude(rows[r].at[0]) > magnitude(pivot.at[0]);
    JAXOPS_UNROLLED
    for (int c = 0; c < Size; ++c) {
      others[r - 1].at[c] = select(is_larger, pivot.at[c], rows[r].at[c]);
      pivot.at[c] = select(is_larger, rows[r].at[c], pivot.at[c]);
    }
  }
  // An extreme pivot is scaled only after it is chosen, since scaling would change the choice.
  if (const RealOf<E> scale = scale_for(pivot.at[0]); scale != 1) pivot.multiply_by(scale);
  const PlainReciprocal<E> inverse(pivot.at[0]);
  JAXOPS_UNROLLED
  for (int r = 0; r < Count - 1; ++r) {
    const E factor = multiplier(others[r].at[0], pivot.at[0], inverse);
    JAXOPS_UNROLLED
    for (int c = 1; c < Size; ++c) rest[r].at[c - 1] = others[r].at[c] - factor * pivot.at[c];
  }
  pivot.at[0] = inverse.value;
  return pivot;
}

// Returns the unknown that `eliminate` removed, given the other unknowns of its pivot's equation.
template <class E, int Size>
JAXOPS_ARITHMETIC E substitute(const Equation<E, Size>& pivot, const E (&known)[Size - 2]) {
  E sum = pivot.at[Size - 1];
  JAXOPS_UNROLLED
  for (int c = Size - 2; c > 0; --c) sum = sum - pivot.at[c] * known[c - 1];
  return sum * pivot.at[0];
}

// Returns the reduced block of two neighbouring equations, each given by its three coefficients and
// its right-hand side.
template <class E>
JAXOPS_ARITHMETIC ReducedBlock<E> reduced_block_of(const Equation<E, 4>& first,
                                                   const Equation<E, 4>& second) {
  const E *const a = first.at, *const b = second.at;
  return {{{{a[2], E{}, a[0], a[1], a[3]}}, {{b[1], b[2], E{}, b[0], b[3]}}}};
}

// Extends a reduced block by the equation after its end. Returns the pivot's equation for the
// unknown that this eliminates.
template <class E>
JAXOPS_ARITHMETIC Equation<E, 6> extend(ReducedBlock<E>& reduced, const Equation<E, 4>& next) {
  const E *const a = reduced.rows[0].at, *const b = reduced.rows[1].at, *const c = next.at;
  const Equation<E, 6> rows[] = {{{a[0], a[1], E{}, a[2], a[3], a[4]}},
                                 {{b[0], b[1], E{}, b[2], b[3], b[4]}},
                                 {{c[0], c[1], c[2], E{}, E{}, c[3]}}};
  return eliminate(rows, reduced.rows);
}

// The pivots' equations of a join, from which `solve` recovers the two unknowns that it eliminated.
template <class E>
struct JoinPivots {
  Equation<E, 7> first;
  Equation<E, 6> second;

  JAXOPS_ARITHMETIC void solve(const Boundary<E>& boundary, E& before, E& after) const {
    const E* const x = boundary.at;
    after = substitute(second, boundary.at);
    before = substitute(first, {after, x[0], x[1], x[2], x[3]});
  }
};

template <class E>
JAXOPS_ARITHMETIC JoinPivots<E> join(ReducedBlock<E>& left, const ReducedBlock<E>& right) {
  Equation<E, 7> rows[4];
  JAXOPS_UNROLLED
  for (int r = 0; r < 2; ++r) {
    const E *const a = left.rows[r].at, *const b = right.rows[r].at;
    rows[r] = {{a[0], a[1], E{}, E{}, a[2], a[3], a[4]}};
    rows[r + 2] = {{b[2], b[3], b[0], b[1], E{}, E{}, b[4]}};
  }
  Equation<E, 6> rest[3];
  const Equation<E, 7> first = eliminate(rows, rest);
  return {first, eliminate(rest, left.rows)};
}

// Solves the reduced block of a whole system, in which the outer two unknowns do not exist.
template <class E>
JAXOPS_ARITHMETIC Boundary<E> solve_whole(const ReducedBlock<E>& reduced) {
  const E *const a = reduced.rows[0].at, *const b = reduced.rows[1].at;
  const Equation<E, 3> rows[] = {{{a[3], a[0], a[4]}}, {{b[3], b[0], b[4]}}};
  Equation<E, 2> rest[1];
  const Equation<E, 3> pivot = eliminate(rows, rest);
  const E last = ScaledReciprocal<E>(rest[0].at[0]).times(rest[0].at[1]);
  return {{last, E{}, E{}, substitute(pivot, {last})}};
}

}  // namespace jaxops::banded
