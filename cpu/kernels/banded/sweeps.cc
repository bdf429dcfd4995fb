// Runs a plan's sweeps on one line at a time, or on one line in each SIMD lane. A single line is
// read and written in place, except near its ends. Lines in lanes are staged through a tile, one
// segment of steps at a time.
//
// Solutions and factors often decay into subnormal numbers, which are slow and seldom matter. So
// the first run flushes them to zero, and does not guard the range. Where the processor reports an
// underflow or overflow, the lines whose operands are near an end of the range run again, with both
// subnormal numbers and guards.
#include <algorithm>
#include <mutex>

#include "common/base/coverage.h"
#include "cpu/kernels/banded/product.h"
#include "cpu/kernels/banded/range_check.h"
#include "cpu/kernels/banded/segment.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/lines/lane_batch.h"
#include "cpu/kernels/lines/move_lines.h"
#include "cpu/runtime/flush_to_zero.h"
#include "cpu/runtime/memory.h"

namespace jaxops::JAXOPS_ISA {
namespace {

using namespace cpu_tuning;

// Runs the sweeps on `Lanes` lines at once. `Parts` is 1 for real elements and 2 for complex ones.
template <class T, int Parts, int Lanes>
class Sweeper {
 public:
  using E = std::conditional_t<Parts == 1, LineVector<T, Lanes>, Complex<LineVector<T, Lanes>>>;

  Sweeper(const Banded& problem, const BandedPlan& plan) : problem_(problem), plan_(plan) {
    int streams = 0;
    for (const Sweep& sweep : plan.sweeps) {
      kernels_.push_back(kernel_of<E>(sweep, plan.guards_range));
      state_size_ = larger(state_size_, kernels_.back().state_size);
      streams = larger(streams, sweep.inputs() + sweep.out.count);
    }
    segment_ =
        larger(kBandedTileBytes / (streams * sizeof(E)) / kMinBandedSegment, 1) * kMinBandedSegment;
    pitch_ = segment_ + 1;
    share_ = 2 * state_size_ + streams * pitch_ + plan.work_size + kWorkerGapBytes / sizeof(E);
  }

  // Runs all lines with subnormal results flushed to zero, and returns the lines whose results may
  // have suffered from that.
  std::vector<int64_t> run_all(const Threads& threads) const {
    const int64_t count = plan_.lines.count;
    std::vector<int64_t> extreme;
    std::mutex mutex;
    share_out(threads, count, [&](const Range& groups, E* memory) {
      RangeCheck<T, Parts> check(problem_, plan_.sweeps[0]);
      FlushToZero flush;
      for (int64_t group = groups.begin; group < groups.end; ++group) {
        const Range lines{group * Lanes, smaller((group + 1) * Lanes, count)};
        run_group([&](int lane) { return smaller(lines.begin + lane, lines.end - 1); }, memory);
        if (!flush.has_left_range()) continue;
        for (int64_t line = lines.begin; line < lines.end; ++line) {
          if (!check.is_extreme(plan_.lines.starts(line))) continue;
          const std::lock_guard lock(mutex);
          extreme.push_back(line);
        }
        flush.clear_flags();
      }
    });
    return extreme;
  }

  void run_some(const Threads& threads, const std::vector<int64_t>& lines) const {
    const int64_t count = lines.size();
    share_out(threads, count, [&](const Range& groups, E* memory) {
      for (int64_t group = groups.begin; group < groups.end; ++group)
        run_group([&](int lane) { return lines[smaller(group * Lanes + lane, count - 1)]; },
                  memory);
    });
  }

 private:
  // Holds where each lane's line starts in each array. Lanes past the last line repeat that line.
  struct Held {
    T* starts[3][Lanes];
    E* work;
  };

  // Divides `lines` into groups of `Lanes`, and calls body(range of groups, worker's memory) in
  // parallel.
  template <class Body>
  void share_out(const Threads& threads, int64_t lines, const Body& body) const {
    const int64_t groups = ceil_div(lines, Lanes);
    const int64_t work =
        lines * problem_.size * (state_size_ + kCopiesPerBandedStep) * sizeof(E) / Lanes;
    const int workers = smaller(threads.workers_for(work), groups);
    const Scratch scratch(workers * share_ * sizeof(E));
    threads.with_gradual_underflow().for_ranges(
        workers, groups, [&](int worker, int64_t begin, int64_t end) {
          body(Range{begin, end}, scratch.data<E>() + worker * share_);
        });
  }

  template <class LineOfLane>
  void run_group(const LineOfLane& line_of, E* memory) const {
    const void* const arrays[] = {problem_.matrix, problem_.other, problem_.output};
    Held held;
    for (int lane = 0; lane < Lanes; ++lane) {
      const auto starts = plan_.lines.starts(line_of(lane));
      for (int i = 0; i < 3; ++i)
        held.starts[i][lane] = static_cast<T*>(const_cast<void*>(arrays[i])) + starts.of[i] * Parts;
    }
    held.work = memory + 2 * state_size_;
    for (size_t i = 0; i < kernels_.size(); ++i) {
      const Sweep& sweep = plan_.sweeps[i];
      E* states[] = {memory, memory + state_size_};
      kernels_[i].start(sweep.widths, states[0]);
      std::fill_n(states[1], state_size_, E{});
      run_sweep(sweep, kernels_[i], held, states, held.work + plan_.work_size);
      for (int s = 1; sweep.out.is_skewed && s < sweep.out.count; ++s) {
        for (T* start : held.starts[2])
          std::fill_n(start + (sweep.corner + s * sweep.corner_pitch) * Parts, s * Parts, 0);
      }
    }
  }

  void run_sweep(const Sweep& sweep, const SweepKernel<E>& kernel, const Held& held,
                 E* (&states)[2], E* tile) const {
    const Streams* const groups[] = {&sweep.in[0], &sweep.in[1], &sweep.in[2], &sweep.out};
    // `inner` is the range of steps at which every stream's element lies inside the matrix.
    Range inner{0, sweep.steps};
    for (const Streams* streams : groups) {
      for (int s : {0, streams->count - 1}) {
        if (streams->count > 0)
          inner = {larger(inner.begin, streams->steps(s).begin),
                   smaller(inner.end, streams->steps(s).end)};
      }
    }
    for (int64_t begin = 0, end; begin < sweep.steps; begin = end) {
      const bool is_inner = begin >= inner.begin && begin < inner.end;
      const int64_t limit = is_inner              ? inner.end
                            : begin < inner.begin ? smaller(inner.begin, sweep.steps)
                                                  : sweep.steps;
      end = is_inner && Lanes == 1 ? limit : smaller(begin + segment_, limit);
      Segment<E> segment{{}, {}, end - begin};
      bool is_staged = false;
      for (int i = 0, row = 0; i <= kMaxSweepInputs; row += groups[i++]->count) {
        const Streams& streams = *groups[i];
        is_staged = !is_inner || (Lanes > 1 && streams.array != BandedArray::kWork);
        if (!is_staged) {
          E* const line =
              streams.array == BandedArray::kWork
                  ? held.work
                  : reinterpret_cast<E*>(held.starts[static_cast<int>(streams.array)][0]);
          segment.cursors[i] = {line + (streams.first + begin * streams.step), streams.pitch};
          segment.steps[i] = streams.step;
          continue;
        }
        // The tile keeps elements in their order in memory, so a backward sweep runs backwards in
        // the tile too.
        segment.steps[i] = streams.step < 0 ? -1 : 1;
        segment.cursors[i] = {tile + row * pitch_ + (streams.step < 0 ? end - begin - 1 : 0),
                              pitch_};
        if (i < kMaxSweepInputs) move<true>(streams, held, {begin, end}, segment.cursors[i].data);
      }
      kernel.run(sweep.widths, segment, states);
      if (is_staged)
        move<false>(sweep.out, held, {begin, end}, segment.cursors[kMaxSweepInputs].data);
    }
  }

  // Copies the streams' elements for `steps` into the tile (if `Read`) or out of it. `first` points
  // to the tile's element for the first stream and step.
  template <bool Read>
  void move(const Streams& streams, const Held& held, const Range& steps, E* first) const {
    const bool is_backwards = streams.step < 0;
    for (int s = 0; s < streams.count; ++s, first += pitch_) {
      const int64_t begin = larger(steps.begin, streams.steps(s).begin),
                    end = smaller(steps.end, streams.steps(s).end);
      const int64_t count = steps.end - steps.begin;
      if (Read && end - begin < count)
        std::fill_n(is_backwards ? first - (count - 1) : first, count, E{});
      if (begin >= end) continue;
      const int64_t lowest = is_backwards ? end - 1 : begin;
      const int64_t element = streams.first + s * streams.pitch + lowest * streams.step;
      E* const staged = first + (is_backwards ? steps.begin - lowest : lowest - steps.begin);
      if (streams.array == BandedArray::kWork) {
        std::copy_n(Read ? held.work + element : staged, end - begin,
                    Read ? staged : held.work + element);
        continue;
      }
      LineAddresses<T, Lanes> addresses;
      addresses.buffers = 1, addresses.width = Parts, addresses.points = end - begin;
      addresses.stride = std::abs(streams.step) * Parts;
      for (int lane = 0; lane < Lanes; ++lane) {
        addresses.lines[0][lane] =
            held.starts[static_cast<int>(streams.array)][lane] + element * Parts;
      }
      T* const data = reinterpret_cast<T*>(staged);
      move_lines<Read>(addresses, &data);
    }
  }

  const Banded& problem_;
  const BandedPlan& plan_;
  std::vector<SweepKernel<E>> kernels_;
  int64_t state_size_ = 0, segment_, pitch_, share_;
};

template <class T, int Parts, int Lanes>
void sweep(const Banded& problem, const BandedPlan& plan, const Threads& threads) {
  const std::vector<int64_t> extreme = Sweeper<T, Parts, Lanes>(problem, plan).run_all(threads);
  if (extreme.empty()) return;
  const BandedPlan guarded = plan_banded(problem, /*guards_range=*/true);
  Sweeper<T, Parts, Lanes>(problem, guarded).run_some(threads, extreme);
}

template <class T, int Parts>
void run(const Banded& problem, const Threads& threads) {
  const BandedPlan plan = plan_banded(problem, /*guards_range=*/false);
  if (problem.operation == BandedOperation::kMatmul) {
    cover("banded: product");
    return multiply_banded<std::conditional_t<Parts == 1, T, Complex<T>>>(problem, plan, threads);
  }
  // Lanes are used only if there are enough lines to fill half of them, for each of up to two
  // workers.
  const int64_t lines = plan.lines.count,
                state_bytes = kernel_of<T>(plan.sweeps[0], plan.guards_range).state_size * Parts *
                              kVectorBytes;
  const bool has_lanes =
      2 * lines >=
          kLanes<T> *
              smaller(threads.workers_for(lines * problem.size * state_bytes / kLanes<T>), 2) &&
      state_bytes <= kMaxBandedStateBytes && problem.operation != BandedOperation::kReflect;
  cover(has_lanes ? "banded: a line in each lane" : "banded: a line at a time");
  has_lanes ? sweep<T, Parts, kLanes<T>>(problem, plan, threads)
            : sweep<T, Parts, 1>(problem, plan, threads);
}

}  // namespace

void banded_operation(const Banded& problem, const Threads& threads) {
  if (problem.double_precision)
    return (problem.is_complex ? run<double, 2> : run<double, 1>)(problem, threads);
  (problem.is_complex ? run<float, 2> : run<float, 1>)(problem, threads);
}

}  // namespace jaxops::JAXOPS_ISA
