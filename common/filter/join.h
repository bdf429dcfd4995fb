// Joins the partitions of one line.
//
// Without input, a step multiplies the state by the transition matrix A. So with P = A^length, the
// true state after partition j is s[j] = P s[j - 1] + e[j], where e[j] is the partition's final
// state from a start of zero. Brent and Kung's prefix sum solves that recurrence with the powers P,
// P^2, P^4 and so on. The transposed filter has the transposed matrices.
#pragma once

#include "common/filter/boundaries.h"
#include "common/filter/sections.h"

namespace jaxops::filtering {

// If the powers of A have entries as large as g, squaring them amplifies rounding errors by up to
// g^3, and running the filter only by g. Twice the precision covers the difference while g^2 is
// below 1 / epsilon. A filter that grows more, as an unstable one does, is not cut.
template <class S>
constexpr double kMaxGrowth = sizeof(banded::RealOf<S>) == 4 ? 1 << 13 : 1 << 26;

// `Team` is the set of threads that share the work, as in common/banded/numbers.h.
template <class Team, class S>
class Join {
  using W = Wide<S>;

 public:
  JAXOPS_ARITHMETIC Join(const Job<S>& job, int64_t line)
      : job_(job), line_(line), size_(job.state_size()), powers_(job.powers(line)) {}

  // Turns the partitions' final states into the true ones, and sets the line's flag in Job::grows.
  JAXOPS_ARITHMETIC void run() const {
    Team::each(1, [&](int) JAXOPS_INLINED { job_.grows[line_] = false; });
    raise_powers();
    if (job_.runs_forwards) add_up(false);
    if (job_.runs_backwards) add_up(true);
  }

 private:
  // Reads the line's coefficients in the wide type.
  struct Coefficients {
    const S* data;
    int64_t stride;

    JAXOPS_ARITHMETIC W operator[](int i) const { return widened(data[i * stride]); }
  };

  // Matrices are stored by columns. Matrix 1 + d is P^(2^d), and matrix 0 is scratch.
  JAXOPS_ARITHMETIC W* matrix(int index) const { return powers_ + int64_t{index} * size_ * size_; }

  // A section's state feeds only itself and later sections. So the matrices are block lower
  // triangular, and these two functions bound the block that an index is in.
  JAXOPS_ARITHMETIC int block_begin(int index) const { return index / job_.order * job_.order; }
  JAXOPS_ARITHMETIC int block_end(int index) const { return block_begin(index) + job_.order; }

  JAXOPS_ARITHMETIC void raise_powers() const {
    const int64_t length = job_.partitions.length;
    const int top_bit = ceil_log2(length + 1) - 1;
    int current = (top_bit + 1) % 2;
    Team::each(size_ * size_, [&](int i) JAXOPS_INLINED {
      matrix(current)[i] = widened(banded::from_real<S>(i % (size_ + 1) == 0));
    });
    Team::sync();
    for (int bit = top_bit; bit >= 0; --bit) {
      if (bit < top_bit) square(current, 1 - current), current = 1 - current;
      if (length >> bit & 1) advance(matrix(current));
    }
    for (int level = 1; level < job_.join_levels(); ++level) square(level, level + 1);
    check_growth(matrix(job_.join_levels()));
  }

  // Multiplies a matrix by A, which advances each of its columns by one step.
  JAXOPS_ARITHMETIC void advance(W* columns) const {
    const int order = job_.order;
    const S* const first = job_.start(job_.coefficients, line_);
    const int64_t stride = job_.stride(job_.coefficients);
    Team::each(size_, [&](int column) JAXOPS_INLINED {
      W sample{};
      for (int s = column / order; s < job_.sections; ++s) {
        const S* const b = first + s * (2 * order + 1) * stride;
        sample = step_forwards<false>(Coefficients{b, stride},
                                      Coefficients{b + (order + 1) * stride, stride},
                                      columns + column * size_ + s * order, order, sample);
      }
    });
    Team::sync();
  }

  JAXOPS_ARITHMETIC void square(int from, int to) const {
    const W* const factor = matrix(from);
    check_growth(factor);
    Team::each(size_ * size_, [&](int i) JAXOPS_INLINED {
      const int row = i % size_, column = i / size_, end = block_end(row);
      W sum{};
      for (int k = block_begin(column); k < end; ++k)
        sum = sum + factor[k * size_ + row] * factor[column * size_ + k];
      matrix(to)[i] = sum;
    });
    Team::sync();
  }

  // Only the blocks on the diagonal count, because the others scale with the sections' gains.
  JAXOPS_ARITHMETIC void check_growth(const W* columns) const {
    Team::each(size_ * job_.order, [&](int i) JAXOPS_INLINED {
      const int column = i / job_.order, row = block_begin(column) + i % job_.order;
      if (!(banded::magnitude(narrowed(columns[column * size_ + row])) <= kMaxGrowth<S>))
        job_.grows[line_] = true;
    });
  }

  JAXOPS_ARITHMETIC void add_up(bool backwards) const {
    for (int level = 0; level < job_.join_levels(); ++level) carry(backwards, level, 2);
    for (int level = job_.join_levels() - 1; level >= 0; --level) carry(backwards, level, 3);
  }

  // With a span of 2^level, adds to the states (first + 2 i) * span - 1 what the state one span
  // earlier has become by then.
  JAXOPS_ARITHMETIC void carry(bool backwards, int level, int first) const {
    W* const states = job_.ends(line_, backwards);
    const W* const power = matrix(1 + level);
    const int64_t span = int64_t{1} << level, spans = job_.partitions.count >> level;
    Team::each((spans + 2 - first) / 2 * size_, [&](int i) JAXOPS_INLINED {
      const int row = i % size_;
      W* const to = states + ((first + i / size_ * 2) * span - 1) * size_;
      const W* const from = to - span * size_;
      const int end = backwards ? size_ : block_end(row);
      W sum = to[row];
      for (int k = backwards ? block_begin(row) : 0; k < end; ++k)
        sum = sum + power[backwards ? row * size_ + k : k * size_ + row] * from[k];
      to[row] = sum;
    });
    Team::sync();
  }

  const Job<S>& job_;
  const int64_t line_;
  const int size_;
  W* const powers_;
};

}  // namespace jaxops::filtering
