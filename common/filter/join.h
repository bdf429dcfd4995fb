// Joins the partitions of one line.
//
// Without input, a step multiplies the state by the transition matrix A. So with P = A^length, the
// true state after partition j is s[j] = P s[j - 1] + e[j], where e[j] is the partition's final
// state from a start of zero. Brent and Kung's prefix sum solves that recurrence with the powers P,
// P^2, P^4 and so on. The transposed filter has the transposed matrices.
#pragma once

#include "common/filter/job.h"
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
  // `powers` is memory for Job::powers_size() elements.
  JAXOPS_ARITHMETIC Join(const Job<S>& job, int64_t line, W* powers)
      : job_(job),
        line_(line),
        size_(job.state_size()),
        levels_(job.join_levels()),
        powers_(powers),
        forward_ends_(job.ends(line, false)),
        backward_ends_(job.ends(line, true)) {}

  // Replaces the line's Job::ends with the true states, or marks the line as unstable.
  JAXOPS_ARITHMETIC void run() const {
    raise_powers();
    sweep_up({0, levels_}, {0, job_.partitions.count});
    sweep_down({0, levels_}, {0, job_.partitions.count});
  }

  // The steps of run() follow. The lowest k levels of both sweeps can run separately for each
  // aligned chunk of 2^k partitions.

  JAXOPS_ARITHMETIC void raise_powers() const {
    const int64_t length = job_.partitions.length;
    const int top_bit = ceil_log2(length + 1) - 1;
    int current = (top_bit + 1) % 2;
    Team::each(size_ * size_, [&](int i) JAXOPS_INLINED {
      if (i == 0) job_.is_unstable[line_] = false;
      matrix(current)[i] = widened(banded::from_real<S>(i % (size_ + 1) == 0));
    });
    Team::sync();
    for (int bit = top_bit; bit >= 0; --bit) {
      if (bit < top_bit) square(current, 1 - current), current = 1 - current;
      if (length >> bit & 1) advance(matrix(current));
    }
    for (int level = 1; level < levels_; ++level) square(level, level + 1);
    check_growth(matrix(levels_));
  }

  JAXOPS_ARITHMETIC void sweep_up(Range levels, Range partitions) const {
    for (int level = levels.begin; level < levels.end; ++level)
      carry(level, (partitions.begin >> level) + 2, partitions.end >> level);
  }

  JAXOPS_ARITHMETIC void sweep_down(Range levels, Range partitions) const {
    for (int level = levels.end - 1; level >= levels.begin; --level)
      carry(level, larger((partitions.begin >> level) + 1, 3), partitions.end >> level);
  }

 private:
  // Reads the line's coefficients in the wide type.
  struct Coefficients {
    const S* data;
    int64_t stride;

    JAXOPS_ARITHMETIC W operator[](int i) const { return widened(data[i * stride]); }
  };

  // Returns the sum of a[k * a_stride] * b[k] for k from `begin` to `end`. A GPU would wait for
  // each load in turn, unless several are issued before the first product.
  JAXOPS_ARITHMETIC static W dot(const W* a, int a_stride, const W* b, int begin, int end) {
    constexpr int kBatch = 64 / sizeof(W);
    W sum{};
    for (int first = begin; first < end; first += kBatch) {
      W left[kBatch], right[kBatch];
      Alone<true>::all(kBatch, [&](int i) JAXOPS_INLINED {
        const int k = first + i < end ? first + i : first;
        left[i] = a[k * a_stride], right[i] = b[k];
      });
      Alone<true>::all(kBatch, [&](int i) JAXOPS_INLINED {
        if (first + i < end) sum = sum + left[i] * right[i];
      });
    }
    return sum;
  }

  // Matrices are stored by columns. Matrix 1 + d is P^(2^d), and matrix 0 is scratch.
  JAXOPS_ARITHMETIC W* matrix(int index) const { return powers_ + int64_t{index} * size_ * size_; }

  // A section's state feeds only itself and later sections. So the matrices are block lower
  // triangular, and these two functions bound the block that an index is in.
  JAXOPS_ARITHMETIC int block_begin(int index) const { return index / job_.order * job_.order; }
  JAXOPS_ARITHMETIC int block_end(int index) const { return block_begin(index) + job_.order; }

  // Multiplies a matrix by A, which advances each of its columns by one step.
  JAXOPS_ARITHMETIC void advance(W* columns) const {
    const int order = job_.order;
    const S* const first = job_.start(job_.coefficients, line_);
    const int64_t stride = job_.stride(job_.coefficients);
    Team::each(size_, [&](int column) JAXOPS_INLINED {
      W sample{};
      for (int s = column / order; s < job_.sections; ++s) {
        const S* const b = first + s * (2 * order + 1) * stride;
        sample = wide_step_forwards<false>(Coefficients{b, stride},
                                           Coefficients{b + (order + 1) * stride, stride},
                                           columns + column * size_ + s * order, order, sample);
      }
      for (W* x = columns + column * size_; x < columns + (column + 1) * size_; ++x)
        *x = normalised(*x);
    });
    Team::sync();
  }

  JAXOPS_ARITHMETIC void square(int from, int to) const {
    const W* const factor = matrix(from);
    check_growth(factor);
    Team::each(size_ * size_, [&](int i) JAXOPS_INLINED {
      const int row = i % size_, column = i / size_;
      matrix(to)[i] = normalised(
          dot(factor + row, size_, factor + column * size_, block_begin(column), block_end(row)));
    });
    Team::sync();
  }

  // Only the blocks on the diagonal count, because the others scale with the sections' gains.
  JAXOPS_ARITHMETIC void check_growth(const W* columns) const {
    Team::each(size_ * job_.order, [&](int i) JAXOPS_INLINED {
      const int column = i / job_.order, row = block_begin(column) + i % job_.order;
      if (!(banded::magnitude(narrowed(columns[column * size_ + row])) <= kMaxGrowth<S>))
        job_.is_unstable[line_] = true;
    });
  }

  // Runs one level of the prefix sum, on spans of 2^level partitions, which are numbered from 1.
  // The state at the end of every second span from `first` to `last` gains the previous span's
  // state times P^span.
  JAXOPS_ARITHMETIC void carry(int level, int64_t first, int64_t last) const {
    const W* const power = matrix(1 + level);
    const int64_t span = int64_t{1} << level;
    for (int backwards = !job_.runs_forwards; backwards <= job_.runs_backwards; ++backwards) {
      W* const states = backwards ? backward_ends_ : forward_ends_;
      Team::each((last + 2 - first) / 2 * size_, [&](int i) JAXOPS_INLINED {
        const int row = i % size_;
        W* const to = states + ((first + i / size_ * 2) * span - 1) * size_;
        const W* const from = to - span * size_;
        const W own = to[row];
        to[row] = normalised(
            own + dot(power + (backwards ? row * size_ : row), backwards ? 1 : size_, from,
                      backwards ? block_begin(row) : 0, backwards ? size_ : block_end(row)));
      });
    }
    Team::sync();
  }

  const Job<S>& job_;
  const int64_t line_;
  const int size_, levels_;
  W *const powers_, *const forward_ends_, *const backward_ends_;
};

}  // namespace jaxops::filtering
