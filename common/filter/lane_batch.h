// Filters a lane batch: as many partitions of one length as a SIMD vector or a warp has lanes.
//
// The device supplies a class `Lanes`, which has:
//
//   kCount, Scalar, Rows           the number of lanes, the arrays' type, and a kind of Rows
//   Each<T>                        a T for each lane, indexed by the lane
//   each(body)                     calls body(lane) for the lanes that the caller holds
//   largest(each)                  returns the largest value of all lanes
//   get(element, lane), set(...)   read and write one lane of an element of Rows
//   move<Read>(starts, stride, first, count, ahead, tile)
//                                  moves each lane's samples from `first` on into the tile, or out
//                                  of it; `ahead` is where the next ones will be, relative to these
#pragma once

#include "common/filter/boundaries.h"
#include "common/filter/sections.h"

namespace jaxops::filtering {

// The lane batches of full partitions come first, and then those of the lines' last partitions.
template <class S>
JAXOPS_HOST_DEVICE int64_t count_lane_batches(const Job<S>& job, int lanes) {
  return ceil_div(job.lines * job.partitions.count, lanes) + ceil_div(job.lines, lanes);
}

// The rows of memory that a lane batch needs beside its tile.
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
class LaneBatch {
  using S = typename Lanes::Scalar;
  using R = typename Lanes::Rows;
  using E = typename R::Element;
  using Starts = typename Lanes::template Each<S*>;
  static constexpr int kScales = 32;

 public:
  JAXOPS_ARITHMETIC LaneBatch(const Job<S>& job, int64_t index, int tile_size, R tile, R local)
      : job_(job) {
    const int coefficients = job.coefficient_count(), size = job.state_size();
    const R sums = local + (coefficients + size);
    const R state = local + coefficients, history = sums + (coefficients + size);
    cascade_ = {job.sections, job.order, tile_size, tile, local, state, history, sums};
    locate(index);
    is_needed_ = !job.is_remedy() || keep_marked_lines();
    if (!is_needed_) return;
    Lanes::each([&](int lane)
                    JAXOPS_INLINED { read(job.coefficients, cascade_.coefficients, lane); });
  }

  JAXOPS_ARITHMETIC bool is_needed() const { return is_needed_; }

  // The first pass, which leaves the join its terms.
  JAXOPS_ARITHMETIC void find_ends() const {
    if (job_.runs_forwards) find_ends<Mode::kForward>(job_.forward);
    if (job_.runs_backwards) find_ends<Mode::kTransposed>(job_.backward);
  }

  // The last pass of a filter or of its transpose.
  JAXOPS_ARITHMETIC void filter() const {
    start(job_.runs_backwards, true, cascade_.state);
    if (job_.runs_forwards) sweep<Mode::kForward>(job_.forward.signal);
    if (job_.runs_backwards) sweep<Mode::kTransposed>(job_.backward.signal);
    write_final_state();
  }

  // The last pass of the gradient. It needs the sections' inputs and outputs in reverse order, so
  // it computes them again for each tile, from a checkpoint of the state. The checkpoints' rows are
  // `pitch` apart.
  JAXOPS_ARITHMETIC void differentiate(E* checkpoints, int pitch) const {
    const int size = job_.state_size(), tile_size = cascade_.tile_size;
    Cascade<R> forward = cascade_;
    forward.state = cascade_.sums + job_.coefficient_count();
    const FilterArray &signal = job_.forward.signal, &cotangent = job_.backward.signal;
    const Starts signals = starts(signal), cotangents = starts(cotangent);
    const Starts outputs = starts(job_.output);
    const int64_t tiles = ceil_div(length_, tile_size);

    start(false, true, forward.state);
    for (int64_t tile = 0; tile < tiles; ++tile) {
      copy(forward.state.data, R::kPitch, checkpoints + tile * size * pitch, pitch, size);
      if (tile + 1 < tiles)
        forward.template run<Mode::kForward>(move<true>(signal, signals, tile, 1));
    }
    start(true, true, cascade_.state);
    for (int i = 0; i < job_.coefficient_count(); ++i) cascade_.sums[i] = E{};
    for (int64_t tile = tiles - 1; tile >= 0; --tile) {
      copy(checkpoints + tile * size * pitch, pitch, forward.state.data, R::kPitch, size);
      forward.template run<Mode::kRecording>(move<true>(signal, signals, tile, -1));
      cascade_.template run<Mode::kGradient>(move<true>(cotangent, cotangents, tile, -1));
      move<false>(job_.output, outputs, tile, -1);
    }
    write_final_state();
    Lanes::each([&](int lane) JAXOPS_INLINED {
      const int64_t count = job_.partitions.count;
      if (count == 0) return write(cascade_.sums, job_.coefficient_cotangents, lane);
      S* const sums = job_.partial_sums(line_[lane]) + partition_[lane];
      for (int i = 0; i < job_.coefficient_count(); ++i)
        sums[i * (count + 1)] = Lanes::get(cascade_.sums[i], lane);
    });
  }

 private:
  // Neighbouring lanes take neighbours along `inner` first, since those are adjacent in memory.
  // Spare lanes repeat the last partition, and write the same values as it does.
  JAXOPS_ARITHMETIC void locate(int64_t index) {
    const int64_t count = job_.partitions.count, inner = job_.inner;
    const int64_t last_index = index - ceil_div(job_.lines * count, Lanes::kCount);
    const bool is_last = last_index >= 0;
    length_ =
        is_last ? job_.output.length - count * job_.partitions.length : job_.partitions.length;
    Lanes::each([&](int lane) JAXOPS_INLINED {
      if (is_last) {
        line_[lane] = smaller(last_index * Lanes::kCount + lane, job_.lines - 1);
        partition_[lane] = count;
      } else {
        const int64_t i = smaller(index * Lanes::kCount + lane, job_.lines * count - 1);
        line_[lane] = i / (inner * count) * inner + i % inner;
        partition_[lane] = i / inner % count;
      }
    });
  }

  // Moves each lane whose line needs no remedy to a line that does, and returns whether any does.
  JAXOPS_ARITHMETIC bool keep_marked_lines() {
    Lanes::each([&](int lane) JAXOPS_INLINED {
      if (job_.statuses[line_[lane]] != job_.remedies) line_[lane] = -1;
    });
    const int64_t marked = Lanes::largest(line_);
    Lanes::each([&](int lane) JAXOPS_INLINED {
      if (line_[lane] < 0) line_[lane] = marked;
    });
    return marked >= 0;
  }

  // Returns how many partitions the sweep passes before the lane's.
  JAXOPS_ARITHMETIC int64_t position(bool backwards, int lane) const {
    return backwards ? job_.partitions.count - partition_[lane] : partition_[lane];
  }

  JAXOPS_ARITHMETIC void read(const FilterArray& array, R rows, int lane) const {
    const S* const from = job_.start(array, line_[lane]);
    fill(rows.data, lane, from, job_.stride(array), array.length);
  }

  JAXOPS_ARITHMETIC static void fill(E* __restrict rows, int lane, const S* __restrict from,
                                     int64_t stride, int count) {
    JAXOPS_OVERLAPPED
    for (int i = 0; i < count; ++i) Lanes::set(R{rows}[i], lane, from[i * stride]);
  }

  JAXOPS_ARITHMETIC void write(R rows, const FilterArray& array, int lane) const {
    S* const to = job_.start(array, line_[lane]);
    for (int i = 0; i < array.length; ++i) to[i * job_.stride(array)] = Lanes::get(rows[i], lane);
  }

  JAXOPS_ARITHMETIC static void copy(E* __restrict from, int from_pitch, E* __restrict to,
                                     int to_pitch, int count) {
    JAXOPS_OVERLAPPED
    for (int i = 0; i < count; ++i) to[i * to_pitch] = from[i * from_pitch];
  }

  // Sets the state with which each partition starts: the given one for the first partition, and
  // for the others the joined one or zero.
  JAXOPS_ARITHMETIC void start(bool backwards, bool is_joined, R state) const {
    const int size = job_.state_size();
    Lanes::each([&](int lane) JAXOPS_INLINED {
      const int64_t before = position(backwards, lane);
      if (before == 0) return read((backwards ? job_.backward : job_.forward).state, state, lane);
      if (is_joined)
        return fill(state.data, lane, job_.ends(line_[lane], backwards) + (before - 1) * size, 1,
                    size);
      for (int i = 0; i < size; ++i) Lanes::set(state[i], lane, S{});
    });
  }

  JAXOPS_ARITHMETIC void write_final_state() const {
    Lanes::each([&](int lane) JAXOPS_INLINED {
      if (position(job_.runs_backwards, lane) == job_.partitions.count)
        write(cascade_.state, job_.final_state, lane);
    });
  }

  // Whether the first pass multiplies each partition's input by a factor of its own, which it then
  // divides out of the final state. Otherwise a constant signal gives all partitions the same
  // rounding errors, and the join adds those up. A filter of several sections is not scaled: such a
  // signal usually marks it as LineStatus::kInexact, and that correction is more accurate unscaled.
  JAXOPS_ARITHMETIC bool is_scaled() const { return job_.sections == 1 && !job_.is_remedy(); }

  // Returns the lane's factor. It has few bits, so that sums of small integers stay exact.
  JAXOPS_ARITHMETIC banded::RealOf<S> scale_of(bool backwards, int lane) const {
    const int steps = is_scaled() ? position(backwards, lane) % kScales : 0;
    return 1 - steps / banded::RealOf<S>{2 * kScales};
  }

  template <Mode M>
  JAXOPS_ARITHMETIC void find_ends(const Filter::Input& input) const {
    constexpr bool kRunsBackwards = M == Mode::kTransposed;
    const int size = job_.state_size();
    start(kRunsBackwards, job_.is_remedy(), cascade_.state);
    E scales{};
    Lanes::each([&](int lane) JAXOPS_INLINED {
      Lanes::set(scales, lane, banded::from_real<S>(scale_of(kRunsBackwards, lane)));
    });
    sweep<M, true>(input.signal, scales);
    Lanes::each([&](int lane) JAXOPS_INLINED {
      const Wide<S> inverse = wide_reciprocal<S>(scale_of(kRunsBackwards, lane));
      const int64_t first = position(kRunsBackwards, lane) * size;
      S* const end = job_.ends(line_[lane], kRunsBackwards) + first;
      Wide<S>* const term = job_.terms(line_[lane], kRunsBackwards) + first;
      for (int i = 0; i < size; ++i) {
        const S reached = Lanes::get(cascade_.state[i], lane);
        if (job_.is_remedy()) {
          term[i] = widened(reached) - widened(end[i]);
        } else {
          term[i] = widened(reached) * inverse, end[i] = narrowed(term[i]);
        }
      }
    });
  }

  // The first pass may scale its input, and keeps no output. The last pass writes the output.
  template <Mode M, bool IsFirstPass = false>
  JAXOPS_ARITHMETIC void sweep(const FilterArray& signal, const E& scales = E{}) const {
    constexpr int kDirection = M == Mode::kForward ? 1 : -1;
    const Starts signals = starts(signal), outputs = starts(job_.output);
    const int64_t tiles = ceil_div(length_, cascade_.tile_size);
    for (int64_t i = 0; i < tiles; ++i) {
      const int64_t tile = kDirection > 0 ? i : tiles - 1 - i;
      const int count = move<true>(signal, signals, tile, kDirection);
      if (IsFirstPass && is_scaled()) {
        JAXOPS_OVERLAPPED
        for (int t = 0; t < count; ++t) cascade_.tile[t] = cascade_.tile[t] * scales;
      }
      cascade_.template run<M>(count);
      if constexpr (!IsFirstPass) move<false>(job_.output, outputs, tile, kDirection);
    }
  }

  // Returns where each lane's partition starts in the array.
  JAXOPS_ARITHMETIC Starts starts(const FilterArray& array) const {
    Starts result;
    Lanes::each([&](int lane) JAXOPS_INLINED {
      const int64_t first = partition_[lane] * job_.partitions.length;
      result[lane] = job_.start(array, line_[lane]) + first * job_.stride(array);
    });
    return result;
  }

  // Moves a tile of samples from or to the array, and returns how many they are.
  template <bool Read>
  JAXOPS_ARITHMETIC int move(const FilterArray& array, const Starts& lines, int64_t tile,
                             int direction) const {
    const int64_t first = tile * cascade_.tile_size, next = first + direction * cascade_.tile_size;
    const int count = smaller(cascade_.tile_size, length_ - first);
    const int ahead = next >= 0 && next < length_ ? next - first : 0;
    Lanes::template move<Read>(lines, job_.stride(array), first, count, ahead, cascade_.tile);
    return count;
  }

  const Job<S>& job_;
  Cascade<R> cascade_;
  typename Lanes::template Each<int64_t> line_, partition_;
  int64_t length_;
  bool is_needed_;
};

}  // namespace jaxops::filtering
