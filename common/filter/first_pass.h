// The first pass of common/filter/filter.h, which filters a lane batch in twice the precision, and
// keeps only its final states.
#pragma once

#include "common/filter/lane_batch.h"

namespace jaxops::filtering {

template <class Lanes>
class FirstPass {
  using R = typename Lanes::WideRows;

 public:
  // Returns how many rows `local` has: the coefficients and the state.
  JAXOPS_HOST_DEVICE static int64_t local_rows(const Filter& filter) {
    return filter.coefficient_count() + filter.state_size();
  }

  // `tile` has as many rows as the batch's own.
  JAXOPS_ARITHMETIC FirstPass(const LaneBatch<Lanes>& batch, R tile, R local) : batch_(batch) {
    const Filter& job = batch.job;
    const R state = local + job.coefficient_count();
    cascade_ = {job.sections, job.order, batch.tile_size, tile, local, state, tile, local};
  }

  JAXOPS_ARITHMETIC void run() const {
    const Filter& job = batch_.job;
    Lanes::each([&](int lane)
                    JAXOPS_INLINED { batch_.read(job.coefficients, cascade_.coefficients, lane); });
    if (job.runs_forwards) sweep<Mode::kForward>(job.forward);
    if (job.runs_backwards) sweep<Mode::kTransposed>(job.backward);
  }

 private:
  template <Mode M>
  JAXOPS_ARITHMETIC void sweep(const Filter::Input& input) const {
    constexpr bool kRunsBackwards = M == Mode::kTransposed;
    const int size = batch_.job.state_size();
    for (int i = 0; i < size; ++i) cascade_.state[i] = typename R::Element{};
    Lanes::each([&](int lane) JAXOPS_INLINED {
      if (batch_.position(kRunsBackwards, lane) == 0)
        batch_.read(input.state, cascade_.state, lane);
    });
    const auto signals = batch_.starts(input.signal);
    for (int64_t i = 0, tiles = batch_.tiles(); i < tiles; ++i) {
      const int count = batch_.template move<true>(
          input.signal, signals, kRunsBackwards ? tiles - 1 - i : i, kRunsBackwards ? -1 : 1);
      widen(batch_.tile.data, cascade_.tile.data, count);
      cascade_.template run<M>(count);
    }
    Lanes::each([&](int lane) JAXOPS_INLINED {
      auto* const end = batch_.job.ends(batch_.line(lane), kRunsBackwards) +
                        batch_.position(kRunsBackwards, lane) * size;
      for (int i = 0; i < size; ++i) end[i] = normalised(Lanes::get(cascade_.state[i], lane));
    });
  }

  JAXOPS_ARITHMETIC static void widen(typename Lanes::Rows::Element* __restrict from,
                                      typename R::Element* __restrict to, int count) {
    JAXOPS_OVERLAPPED
    for (int t = 0; t < count; ++t) R{to}[t] = Lanes::widened(typename Lanes::Rows{from}[t]);
  }

  const LaneBatch<Lanes>& batch_;
  Cascade<R, true> cascade_;
};

}  // namespace jaxops::filtering
