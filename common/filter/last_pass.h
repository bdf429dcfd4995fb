// The last pass of common/filter/filter.h, which filters a lane batch from its true states, and
// writes the results. It is the only pass for lines that are not cut.
#pragma once

#include "common/filter/lane_batch.h"

namespace jaxops::filtering {

// The rows of memory that the last pass needs beside its tile.
struct RowCounts {
  int64_t local;        // Coefficients and states, and for the gradient its sums and history.
  int64_t checkpoints;  // For the gradient, the state at the start of each tile.
};

template <class S>
JAXOPS_HOST_DEVICE RowCounts count_rows(const Job<S>& job, int tile_size) {
  const int64_t own = job.coefficient_count() + job.state_size();
  if (!job.is_gradient()) return {own, 0};
  const int64_t longest = job.partitions.count ? job.partitions.length : job.output.length;
  return {2 * own + int64_t{job.sections + 1} * tile_size,
          ceil_div(longest, tile_size) * job.state_size()};
}

template <class Lanes>
class LastPass {
  using S = typename Lanes::Scalar;
  using R = typename Lanes::Rows;
  using E = typename R::Element;

 public:
  JAXOPS_ARITHMETIC LastPass(const LaneBatch<Lanes>& batch, R local)
      : batch_(batch), job_(batch.job) {
    const int coefficients = job_.coefficient_count(), size = job_.state_size();
    const R sums = local + (coefficients + size);
    const R state = local + coefficients, history = sums + (coefficients + size);
    cascade_ = {job_.sections, job_.order, batch.tile_size, batch.tile,
                local,         state,      history,         sums};
    Lanes::each([&](int lane) JAXOPS_INLINED { batch.read(job_.coefficients, local, lane); });
  }

  // Runs a filter or its transpose.
  JAXOPS_ARITHMETIC void filter() const {
    start(job_.runs_backwards, cascade_.state);
    if (job_.runs_forwards) sweep<Mode::kForward>(job_.forward.signal);
    if (job_.runs_backwards) sweep<Mode::kTransposed>(job_.backward.signal);
    write_final_state();
  }

  // Runs the gradient. It needs the sections' inputs and outputs in reverse order, so it computes
  // them again for each tile, from a checkpoint of the state. The checkpoints' rows are `pitch`
  // apart.
  JAXOPS_ARITHMETIC void differentiate(E* checkpoints, int pitch) const {
    const int size = job_.state_size();
    Cascade<R> forward = cascade_;
    forward.state = cascade_.sums + job_.coefficient_count();
    const FilterArray &signal = job_.forward.signal, &cotangent = job_.backward.signal;
    const auto signals = batch_.starts(signal), cotangents = batch_.starts(cotangent);
    const auto outputs = batch_.starts(job_.output);
    const int64_t tiles = batch_.tiles();

    start(false, forward.state);
    for (int64_t tile = 0; tile < tiles; ++tile) {
      copy(forward.state.data, R::kPitch, checkpoints + tile * size * pitch, pitch, size);
      if (tile + 1 < tiles)
        forward.template run<Mode::kForward>(batch_.template move<true>(signal, signals, tile, 1));
    }
    start(true, cascade_.state);
    for (int i = 0; i < job_.coefficient_count(); ++i) cascade_.sums[i] = E{};
    for (int64_t tile = tiles - 1; tile >= 0; --tile) {
      copy(checkpoints + tile * size * pitch, pitch, forward.state.data, R::kPitch, size);
      forward.template run<Mode::kRecording>(batch_.template move<true>(signal, signals, tile, -1));
      cascade_.template run<Mode::kGradient>(
          batch_.template move<true>(cotangent, cotangents, tile, -1));
      batch_.template move<false>(job_.output, outputs, tile, -1);
    }
    write_final_state();
    Lanes::each([&](int lane) JAXOPS_INLINED {
      const int64_t count = job_.partitions.count;
      if (count == 0) return batch_.write(cascade_.sums, job_.coefficient_cotangents, lane);
      S* const sums = job_.partial_sums(batch_.line(lane)) + batch_.position(false, lane);
      for (int i = 0; i < job_.coefficient_count(); ++i)
        sums[i * (count + 1)] = Lanes::get(cascade_.sums[i], lane);
    });
  }

 private:
  JAXOPS_ARITHMETIC static void copy(E* __restrict from, int from_pitch, E* __restrict to,
                                     int to_pitch, int count) {
    JAXOPS_OVERLAPPED
    for (int i = 0; i < count; ++i) to[i * to_pitch] = from[i * from_pitch];
  }

  // Sets the state with which each partition starts: the given one for the first partition, and the
  // joined one for the others.
  JAXOPS_ARITHMETIC void start(bool backwards, R state) const {
    const int size = job_.state_size();
    Lanes::each([&](int lane) JAXOPS_INLINED {
      const int64_t before = batch_.position(backwards, lane);
      if (before == 0)
        return batch_.read((backwards ? job_.backward : job_.forward).state, state, lane);
      batch_.fill(state, lane, job_.ends(batch_.line(lane), backwards) + (before - 1) * size, 1,
                  size);
    });
  }

  JAXOPS_ARITHMETIC void write_final_state() const {
    Lanes::each([&](int lane) JAXOPS_INLINED {
      if (batch_.position(job_.runs_backwards, lane) == job_.partitions.count)
        batch_.write(cascade_.state, job_.final_state, lane);
    });
  }

  template <Mode M>
  JAXOPS_ARITHMETIC void sweep(const FilterArray& signal) const {
    constexpr int kDirection = M == Mode::kForward ? 1 : -1;
    const auto signals = batch_.starts(signal), outputs = batch_.starts(job_.output);
    for (int64_t i = 0, tiles = batch_.tiles(); i < tiles; ++i) {
      const int64_t tile = kDirection > 0 ? i : tiles - 1 - i;
      cascade_.template run<M>(batch_.template move<true>(signal, signals, tile, kDirection));
      batch_.template move<false>(job_.output, outputs, tile, kDirection);
    }
  }

  const LaneBatch<Lanes>& batch_;
  const Job<S>& job_;
  Cascade<R> cascade_;
};

}  // namespace jaxops::filtering
