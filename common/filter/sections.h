// Runs a cascade of sections over a tile, which is a short run of consecutive samples.
#pragma once

#include "common/banded/numbers.h"

// JAXOPS_OVERLAPPED unrolls a loop in part, so that a GPU can start an iteration's loads before the
// iterations in front of it have finished. A CPU does that by itself.
#ifdef __CUDA_ARCH__
#define JAXOPS_OVERLAPPED _Pragma("unroll 4")
#else
#define JAXOPS_OVERLAPPED
#endif

namespace jaxops::filtering {

using banded::Alone;

// The elements that belong to one lane batch on the CPU, or to one thread on a GPU.
template <class E, int Pitch>
struct Rows {
  using Element = E;
  static constexpr int kPitch = Pitch;
  E* data;

  JAXOPS_ARITHMETIC E& operator[](int row) const { return data[row * Pitch]; }
  JAXOPS_ARITHMETIC Rows operator+(int64_t rows) const { return {data + rows * Pitch}; }
};

enum class Mode {
  kForward,
  kRecording,   // Runs forwards, and keeps each section's input and output in the history.
  kTransposed,  // Runs backwards.
  kGradient,  // Runs backwards, and adds to the coefficients' cotangents, which needs the history.
};

// Returns a product that is rounded by itself. A compiler may fuse it with the addition of zero,
// but not then with any other.
template <class E>
JAXOPS_ARITHMETIC E rounded_product(const E& a, const E& b) {
  return a * b + E{};
}

// Returns a section's output for the input `x`, and advances its state `z`. `a` starts at a[1].
//
// Each rounding is SciPy's: that of sosfilt for a biquad, and otherwise that of lfilter. Fused
// multiply-adds would be faster, but with them the terms of a high-pass filter no longer cancel
// exactly, and a constant input leaves an error that is ten times as large.
template <bool Unrolls, class Coefficients, class State, class E>
JAXOPS_ARITHMETIC E step_forwards(const Coefficients& b, const Coefficients& a, const State& z,
                                  int order, const E& x) {
  const E y = rounded_product(b[0], x) + z[0];
  Alone<Unrolls>::all(order - 1, [&](int k) JAXOPS_INLINED {
    const E in = rounded_product(b[k + 1], x), out = rounded_product(a[k], y);
    z[k] = order == 2 ? (in - out) + z[k + 1] : (z[k + 1] + in) - out;
  });
  z[order - 1] = rounded_product(b[order], x) - rounded_product(a[order - 1], y);
  return y;
}

// The same step for numbers of twice the precision, whose roundings do not matter.
template <bool Unrolls, class Coefficients, class State, class E>
JAXOPS_ARITHMETIC E wide_step_forwards(const Coefficients& b, const Coefficients& a, const State& z,
                                       int order, const E& x) {
  const E y = b[0] * x + z[0];
  Alone<Unrolls>::all(order - 1,
                      [&](int k) JAXOPS_INLINED { z[k] = (z[k + 1] + b[k + 1] * x) - a[k] * y; });
  z[order - 1] = b[order] * x - a[order - 1] * y;
  return y;
}

// The transpose of step_forwards, which is a step in direct form II.
template <bool Unrolls, class Coefficients, class State, class E>
JAXOPS_ARITHMETIC E step_backwards(const Coefficients& b, const Coefficients& a, const State& z,
                                   int order, E w) {
  E x = b[order] * z[order - 1];
  w = w - a[order - 1] * z[order - 1];
  Alone<Unrolls>::all(order - 1, [&](int i) JAXOPS_INLINED {
    const int k = order - 2 - i;
    x = x + b[k + 1] * z[k], w = w - a[k] * z[k], z[k + 1] = z[k];
  });
  z[0] = w;
  return x + b[0] * w;
}

// `IsWide` tells whether the elements have twice the signal's precision.
template <class R, bool IsWide = false>
struct Cascade {
  using E = typename R::Element;

  int sections, order, tile_size;
  R tile;  // The samples, which each section replaces with its output.
  R coefficients, state;
  // Only the gradient uses these two. The history has a tile for each section's input, and one for
  // the last section's output.
  R history, sums;

  // Filters the first `count` samples of the tile.
  template <Mode M>
  JAXOPS_ARITHMETIC void run(int count) const {
    constexpr bool kRunsBackwards = M == Mode::kTransposed || M == Mode::kGradient;
    // Biquads run several at a time, so that one's arithmetic fills the latency of another's. The
    // gradient's sums, or wide elements, leave registers for only two.
    constexpr int kMostBiquads = IsWide || M == Mode::kGradient ? 2 : 4;
    for (int done = 0; done < sections;) {
      const int left = sections - done;
      const int group = order != 2 || left == 1 ? 1 : left < kMostBiquads ? 2 : kMostBiquads;
      const int first = kRunsBackwards ? left - group : done;
      done += group;
      if (group == kMostBiquads) {
        run_in_registers<M, kMostBiquads, 2>(first, count);
      } else if (group == 2) {
        run_in_registers<M, 2, 2>(first, count);
      } else if (order == 1) {
        run_in_registers<M, 1, 1>(first, count);
      } else if (order == 2) {
        run_in_registers<M, 1, 2>(first, count);
      } else if (order <= 4) {
        run_in_registers<M, 1, 4>(first, count);
      } else if (order <= 8) {
        run_in_registers<M, 1, 8>(first, count);
      } else {
        const int at = first * (2 * order + 1);
        run_steps<M, false>(coefficients + at, state + first * order, sums + at, tile.data,
                            (history + first * tile_size).data, 1, order, count);
      }
    }
  }

 private:
  // Runs `Sections` sections from `first` on, padded with zeros to the order `Order`.
  template <Mode M, int Sections, int Order>
  JAXOPS_ARITHMETIC void run_in_registers(int first, int count) const {
    constexpr int kPitch = 2 * Order + 1;
    const int own_order = Order <= 2 ? Order : order;
    E held[Sections * kPitch] = {}, held_state[Sections * Order] = {};
    [[maybe_unused]] E held_sums[Sections * kPitch] = {};
    const auto each_coefficient = [&](auto&& body) JAXOPS_INLINED {
      Alone<true>::all(Sections, [&](int s) JAXOPS_INLINED {
        const int place = s * kPitch, row = (first + s) * (2 * own_order + 1);
        body(place, row);
        Alone<true>::all(Order, [&](int k) JAXOPS_INLINED {
          if (k >= own_order) return;
          body(place + 1 + k, row + 1 + k);
          body(place + 1 + Order + k, row + 1 + own_order + k);
        });
      });
    };
    const auto each_state = [&](auto&& body) JAXOPS_INLINED {
      Alone<true>::all(Sections * Order, [&](int i) JAXOPS_INLINED {
        if (i < Sections * own_order) body(held_state[i], state[first * own_order + i]);
      });
    };
    each_coefficient([&](int place, int row) JAXOPS_INLINED { held[place] = coefficients[row]; });
    each_state([](E& own, const E& stored) JAXOPS_INLINED { own = stored; });
    run_steps<M, true>(Rows<E, 1>{held}, Rows<E, 1>{held_state}, Rows<E, 1>{held_sums}, tile.data,
                       (history + first * tile_size).data, Sections, Order, count);
    each_state([](const E& own, E& stored) JAXOPS_INLINED { stored = own; });
    if constexpr (M == Mode::kGradient) {
      each_coefficient([&](int place, int row) JAXOPS_INLINED { held[place] = sums[row]; });
      each_coefficient([&](int place, int row)
                           JAXOPS_INLINED { sums[row] = held[place] + held_sums[place]; });
    }
  }

  template <Mode M, bool Unrolls, class Held>
  JAXOPS_ARITHMETIC void run_steps(Held held, Held held_state, Held held_sums,
                                   E* __restrict own_tile, E* __restrict own_history, int group,
                                   int degree, int count) const {
    constexpr bool kRunsBackwards = M == Mode::kTransposed || M == Mode::kGradient;
    const R samples{own_tile}, records{own_history};
    const int pitch = tile_size;
    JAXOPS_OVERLAPPED
    for (int i = 0; i < count; ++i) {
      const int t = kRunsBackwards ? count - 1 - i : i;
      E sample = samples[t];
      if constexpr (M == Mode::kRecording) records[t] = sample;
      Alone<Unrolls>::all(group, [&](int j) JAXOPS_INLINED {
        const int s = kRunsBackwards ? group - 1 - j : j, at = s * (2 * degree + 1);
        const Held b = held + at, a = b + (degree + 1), z = held_state + s * degree;
        if constexpr (M == Mode::kGradient) {
          const E x = records[s * pitch + t], y = records[(s + 1) * pitch + t];
          const Held of_b = held_sums + at, of_a = of_b + (degree + 1);
          Alone<Unrolls>::all(degree, [&](int k) JAXOPS_INLINED {
            of_b[k + 1] = of_b[k + 1] + z[k] * x, of_a[k] = of_a[k] - z[k] * y;
          });
          sample = step_backwards<Unrolls>(b, a, z, degree, sample);
          of_b[0] = of_b[0] + z[0] * x;
        } else if constexpr (M == Mode::kTransposed) {
          sample = step_backwards<Unrolls>(b, a, z, degree, sample);
        } else if constexpr (IsWide) {
          sample = wide_step_forwards<Unrolls>(b, a, z, degree, sample);
        } else {
          sample = step_forwards<Unrolls>(b, a, z, degree, sample);
          if constexpr (M == Mode::kRecording) records[(s + 1) * pitch + t] = sample;
        }
      });
      samples[t] = sample;
    }
  }
};

}  // namespace jaxops::filtering
