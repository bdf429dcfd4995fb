// Interprets one section of a fused kernel's program. A worker takes one line, or one line in each
// lane, through all the phases.
#pragma once

#include <list>
#include <optional>

#include "common/base/coverage.h"
#include "cpu/kernels/fusion/ends.h"
#include "cpu/kernels/fusion/lanes.h"
#include "cpu/kernels/fusion/places.h"
#include "cpu/kernels/fusion/reduce.h"
#include "cpu/kernels/fusion/transform_plan.h"
#include "cpu/kernels/signal/overlap_add.h"

namespace jaxops::JAXOPS_ISA {

class Interpreter {
 public:
  virtual ~Interpreter() = default;

  // The work for one chunk, as the bytes of a copy that takes as long.
  virtual int64_t work() const = 0;
  // The memory that run_alone() needs.
  virtual int64_t bytes() const = 0;
  // Runs one chunk on the calling thread.
  virtual void run_alone(const std::vector<char*>& arrays, int64_t chunk, char* memory,
                         const Threads& threads) const = 0;
  // Runs one chunk on as many workers as it can occupy.
  virtual void run_shared(const std::vector<char*>& arrays, int64_t chunk,
                          const Threads& threads) const = 0;
};

template <class T, int Lines>
class InterpreterOf : public Interpreter {
 public:
  explicit InterpreterOf(const Section& section)
      : batch_(section.batch),
        lines_(section.lines_per_chunk()),
        repeats_(section.repeats),
        repeated_{section.first_repeated, section.end_repeated},
        overlaps_(section.overlaps()) {
    using namespace cpu_tuning;
    // A run is the lines along the batch's last axis. If runs are long, each starts a new lane
    // batch, which keeps the lane batches aligned.
    const bool has_long_runs = !batch_.empty() && batch_.back() >= kMinLaneBatchesPerRun * Lines;
    run_ =
        has_long_runs && overlaps_.empty() && lines_ % batch_.back() == 0 ? batch_.back() : lines_;
    int64_t buffer_size = section.buffer_size, work_size = 0;
    phases_.resize(section.phases.size());
    for (size_t i = 0; i < phases_.size(); ++i) {
      phases_[i].is_overlap = std::holds_alternative<OverlapPhase>(section.phases[i]);
      if (const auto* const reduction = std::get_if<ReducePhase>(&section.phases[i]))
        phases_[i].reduction = *reduction;
      const auto* const transform = std::get_if<TransformPhase>(&section.phases[i]);
      if (transform == nullptr) continue;
      const auto& plan = phases_[i].transform = plan_transform<T, Lines>(*transform);
      buffer_size = larger(buffer_size, plan.needs.buffer_size);
      work_size = larger(work_size, plan.needs.work_size);
      can_share_line_ |= Lines == 1 && plan.needs.can_share_line;
      line_work_ += section.runs_of(i) * kCopiesPerTransform * plan.needs.transforms *
                    transform->size() * sizeof(T);
      if (!plan.takes_ends) continue;
      if (takes_over(section, i, true)) phases_[i - 1].is_source = true;
      if (takes_over(section, i, false)) phases_[i + 1].is_target = true;
    }
    // Without a transform, a line has only loops, which workers can always share.
    can_share_line_ |= Lines == 1 && line_work_ == 0 && buffer_size > kMinThreadedLength;
    // An odd number of cache lines between buffers keeps them from evicting each other.
    const auto padded = [](int64_t size) {
      return round_up(size * sizeof(V) + kGuardBytes, kCacheLine) | kCacheLine;
    };
    pitch_ = padded(buffer_size);
    work_offset_ = kGuardBytes + section.buffers * pitch_;
    values_offset_ = work_offset_ + padded(work_size);

    LoopMemory memory{Lines > 1, (kGuardBytes - values_offset_) / kVectorBytes,
                      pitch_ / kVectorBytes};
    size_t places = 0;
    for (size_t i = 0; i < phases_.size(); ++i) {
      const auto* const loop = std::get_if<LoopPhase>(&section.phases[i]);
      if (loop == nullptr) continue;
      const auto& plan = phases_[i].loop = plan_loop<T>(*loop, section, memory);
      places = std::max(places, plan.memory_operands.size());
      line_work_ +=
          section.runs_of(i) * loop->count * plan.each_block.size() * sizeof(T) / kMicroOpsPerCopy;
    }
    constants_.assign(memory.constants.begin(), memory.constants.end());
    places_offset_ = memory.vectors * kVectorBytes;
    values_bytes_ =
        round_up(places_offset_ + places * sizeof(Place<T>), kCacheLine) + kWorkerGapBytes;
    if (leftovers_prefer_single_lines<T>(section, run_ % Lines))
      leftovers_ = std::make_shared<InterpreterOf<T, 1>>(section);
  }

  int64_t work() const override { return lines_ * line_work_; }
  int64_t bytes() const override {
    return worker_bytes() + (leftovers_ ? leftovers_->worker_bytes() : 0);
  }

  void run_alone(const std::vector<char*>& arrays, int64_t chunk, char* memory,
                 const Threads& threads) const override {
    const int64_t first = chunk * lane_batches();
    run_lane_batches({arrays, {}, memory, threads, 1}, first, first + lane_batches());
  }

  void run_shared(const std::vector<char*>& arrays, int64_t chunk,
                  const Threads& threads) const override {
    const int64_t count = lane_batches(), first = chunk * count, share = bytes();
    const int workers = threads.workers_for(work());
    std::list<OverlapAdd<T>> sums;
    for (const OverlapPhase& overlap : overlaps_) {
      sums.emplace_back(overlap.framing, reinterpret_cast<T*>(arrays[overlap.array]));
    }
    if (can_share_line_ && workers > 1 &&
        (lines_ < workers || pitch_ >= cpu_tuning::kMinSharedLineBytes)) {
      cover("fused: workers share a line");
      const Scratch scratch(values_offset_ + workers * values_bytes_);
      return run_lane_batches({arrays, sums, scratch.data(), threads, workers}, first,
                              first + count);
    }
    cover(Lines == 1 ? "fused: a line at a time" : "fused: a line in each lane");
    const Scratch scratch(smaller(workers, count) * share);
    threads.for_ranges(workers, count, [&](int worker, int64_t begin, int64_t end) {
      run_lane_batches({arrays, sums, scratch.data() + worker * share, threads, 1}, first + begin,
                       first + end);
    });
    for (const OverlapAdd<T>& sum : sums) sum.finish(threads);
  }

 private:
  template <class, int>
  friend class InterpreterOf;

  using V = LineVector<T, Lines>;
  static constexpr int64_t kGuardBytes = kGuardVectors * kCacheLine, kPace = kLanes<T> / Lines;

  // The plan of one phase: `loop`, `transform`, `reduction` or, if `is_overlap`, the next entry of
  // `overlaps_`.
  struct PhasePlan {
    LoopPlan<T> loop;
    TransformPlan<T, Lines> transform;
    std::optional<ReducePhase> reduction;
    // Whether this loop is a plain copy that can be absorbed by the transform after it
    // (`is_source`) or before it (`is_target`).
    bool is_source = false, is_target = false;
    bool is_overlap = false;
  };

  // The workers that take the same lines through the phases together. They share the buffers, but
  // each has its own memory for the loops' values.
  struct Team {
    const std::vector<char*>& arrays;
    const std::list<OverlapAdd<T>>& sums;
    char* memory;
    const Threads& threads;
    int workers;
  };

  int64_t lane_batches() const { return lines_ / run_ * ceil_div(run_, Lines); }
  int64_t worker_bytes() const { return values_offset_ + values_bytes_; }

  char* buffer(const Team& team, int64_t number) const {
    return team.memory + kGuardBytes + number * pitch_;
  }

  char* value_memory(const Team& team, int worker) const {
    return team.memory + values_offset_ + worker * values_bytes_;
  }

  void run_lane_batches(const Team& team, int64_t begin, int64_t end) const {
    for (int worker = 0; worker < team.workers; ++worker) {
      auto* const vectors = reinterpret_cast<Vector<T>*>(value_memory(team, worker));
      for (const auto& [bits, offset] : constants_)
        vectors[offset] = (Vector<T>)(Vector<IntegerOf<T>>{} + static_cast<IntegerOf<T>>(bits));
    }
    const int64_t per_run = ceil_div(run_, Lines);
    const bool is_cached = team.threads.keep_in_cache(lines_ * repeats_ / Lines * pitch_);
    for (int64_t lane_batch = begin; lane_batch < end; ++lane_batch) {
      const int64_t run = lane_batch / per_run * run_, first = run + lane_batch % per_run * Lines;
      if (leftovers_ && first + Lines > run + run_) {
        cover("fused: leftover lines alone");
        leftovers_->run_lane_batches(
            {team.arrays, team.sums, team.memory + worker_bytes(), team.threads, 1}, first,
            run + run_);
        continue;
      }
      const bool has_next = lane_batch + 1 < end || !is_cached;
      HeldLines<T, Lines> lines(batch_, {first, run + run_}, has_next);
      run_phases({0, repeated_.begin}, first, lines, team);
      for (int64_t repeat = 0; repeat < repeats_ && repeated_.begin < repeated_.end; ++repeat) {
        lines.start_repeat(repeat, repeat + 1 == repeats_);
        run_phases(repeated_, first, lines, team);
      }
      run_phases({repeated_.end, static_cast<int64_t>(phases_.size())}, first, lines, team);
    }
  }

  void run_phases(Range range, int64_t first_line, const HeldLines<T, Lines>& lines,
                  const Team& team) const {
    const Workspace<T, Lines> work{reinterpret_cast<V*>(team.memory + work_offset_), team.threads,
                                   team.workers};
    // locate_end finds the array of a loop that only copies, and returns whether the transform can
    // access that array directly for these lines.
    const auto locate_end = [&](const LoopPlan<T>& loop, Place<T>& place) {
      const MemoryOperand& operand = loop.memory_operands[loop.memory_operands[0].access.is_buffer];
      lines.locate(operand, team.arrays[operand.access.array], loop.count, place);
      return place.spread == Spread::kAdjacent;
    };
    Place<T> source, target;
    Ends<T> ends;
    auto overlap = overlaps_.begin();
    auto sum = team.sums.begin();
    const auto end = phases_.begin() + range.end;
    for (auto phase = phases_.begin() + range.begin; phase < end; ++phase) {
      if (const TransformPlan<T, Lines>& transform = phase->transform; transform.run) {
        const auto next = phase + 1;
        if (next < end && next->is_target && locate_end(next->loop, target)) {
          ends.target = &target, ++phase;
        }
        transform.run(reinterpret_cast<V*>(buffer(team, transform.buffer)), work,
                      std::exchange(ends, {}));
      } else if (const auto& reduction = phase->reduction) {
        cover("fused: a reduction along the line");
        reduce(*reduction, Lines > 1, reinterpret_cast<T*>(buffer(team, reduction->buffer)));
      } else if (phase->is_overlap) {
        sum++->add(first_line, reinterpret_cast<Vector<T>*>(buffer(team, overlap++->buffer)));
      } else if (phase->is_source && locate_end(phase->loop, source)) {
        ends.source = &source;
      } else {
        share_loop(phase->loop, lines, team);
      }
    }
  }

  void share_loop(const LoopPlan<T>& loop, const HeldLines<T, Lines>& lines,
                  const Team& team) const {
    const int64_t vectors = ceil_div(loop.count, kPace), parts = larger(vectors - 1, 1);
    if (team.workers == 1) return run_loop(loop, lines, team, 0, {0, vectors});
    // The last two vectors may overlap, so they go to one worker. In place, both must be loaded
    // before either is stored.
    team.threads.for_ranges(team.workers, parts, [&](int worker, int64_t begin, int64_t end) {
      run_loop(loop, lines, team, worker, {begin, end == parts ? vectors : end});
    });
  }

  void run_loop(const LoopPlan<T>& loop, const HeldLines<T, Lines>& lines, const Team& team,
                int worker, Range vectors) const {
    char* const memory = value_memory(team, worker);
    auto* const places = reinterpret_cast<Place<T>*>(memory + places_offset_);
    for (size_t i = 0; i < loop.memory_operands.size(); ++i) {
      const Addresses& access = loop.memory_operands[i].access;
      if (access.array < 0) {
        lines.locate_index(access, loop.count, places[i]);
        continue;
      }
      char* const array = access.is_buffer ? buffer(team, access.array) : team.arrays[access.array];
      lines.locate(loop.memory_operands[i], array, loop.count, places[i]);
    }
    Block<T> block{reinterpret_cast<Vector<T>*>(memory), places, 0, 1, kPace,
                   larger(loop.count - kPace, 0)};
    for (const MicroOp<T>& op : loop.once) op.run(op, block);
    for (int64_t done = vectors.begin; done < vectors.end; done += block.vectors) {
      const int64_t left = vectors.end - done;
      block.first = done * kPace;
      block.vectors = left <= cpu_tuning::kMaxBlockBytes / kVectorBytes
                          ? left
                          : cpu_tuning::kBlockBytes / kVectorBytes;
      for (const MicroOp<T>& op : loop.each_block) op.run(op, block);
    }
  }

  Shape batch_;
  int64_t lines_, run_;  // The number of lines in a chunk, and in a run.
  int64_t repeats_;
  Range repeated_;
  std::vector<OverlapPhase> overlaps_;
  std::vector<PhasePlan> phases_;
  // The kernel for the last lines of a run, which fill no lane batch. It is set only if they are
  // faster one at a time.
  std::shared_ptr<const InterpreterOf<T, 1>> leftovers_;
  std::vector<std::pair<int64_t, int64_t>> constants_;  // See LoopMemory::constants.
  bool can_share_line_ = false;
  int64_t line_work_ = 0;  // The work for one line, as the bytes of a copy that takes as long.
  // The layout of a worker's memory, in bytes; see loop_plan.h.
  int64_t pitch_, work_offset_, values_offset_, values_bytes_, places_offset_;
};

}  // namespace jaxops::JAXOPS_ISA
