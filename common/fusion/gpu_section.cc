// Writes the phases of one section as CUDA source. Where it can, a pointwise loop is merged into a
// transform, so that its points stay in registers:
//
//   load     the loops just before a transform, which fill its buffer, feed its first stage
//   store    the loops just after it, if nothing else needs its result, drain its last stage
//
// A transform's load may read the shared memory that the transform then overwrites. So a kernel
// often needs fewer shared buffers than its program has buffers, and the writer allocates them as
// it goes.
#include "common/fusion/gpu_section.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <set>

#include "common/base/errors.h"
#include "common/fusion/gpu_access.h"
#include "common/fusion/gpu_core.h"
#include "common/fusion/gpu_tile.h"
#include "cuda/tuning.h"

namespace jaxops {
namespace {

std::string literal_with_bits(int64_t bits) {
  double value;
  std::memcpy(&value, &bits, sizeof(value));
  return concat("T(__longlong_as_double(0x", std::hex, static_cast<uint64_t>(bits), "ULL) /* ",
                value, " */)");
}

std::string literal(double value) {
  int64_t bits;
  std::memcpy(&bits, &value, sizeof(bits));
  return literal_with_bits(bits);
}

// Returns the loop's access to that buffer, if it has exactly one and that one goes through
// consecutive points of the given width. Returns null otherwise.
const Addresses* only_access(const LoopPhase& loop, int64_t buffer, int width) {
  const Addresses* found = nullptr;
  for (const Instruction& instruction : loop.instructions) {
    const Addresses& access = instruction.access;
    if (!access.is_buffer || access.array != buffer) continue;
    if (found || access.width != width || access.step != width || access.offset % width)
      return nullptr;
    found = &access;
  }
  return found;
}

class Writer {
 public:
  Writer(const Section& section, int first_transform)
      : section_(section),
        has_spare_threads_(has_spare_threads(section)),
        loops_across_(loops_across(section)),
        row_threads_(row_threads_of(section)),
        buffers_(section.buffers),
        transforms_(first_transform),
        carries_(section.arrays.size() - section.overlaps().size()) {
    require(carries_ > 0, kDamaged, "its overlaps have no carries");
    write_phases(0, section.first_repeated);
    if (section.first_repeated < section.end_repeated) {
      body_ << "#pragma unroll 1\nfor (int repeat = 0; repeat < " << section.repeats
            << "; ++repeat) {\n";
      write_phases(section.first_repeated, section.end_repeated);
      body_ << "}\n";
    }
    write_phases(section.end_repeated, section.phases.size());
  }

  GpuSection written() const { return {body_.str(), std::max(shared_buffers_, 1), transforms_}; }

 private:
  // The state of one of the program's buffers. `shared_buffer` is -1 while it has no shared memory.
  struct Buffer {
    int shared_buffer = -1;
    // The transform whose result the buffer holds, in that transform's order. It is null if the
    // buffer holds its points in natural order.
    const TransformPhase* transform = nullptr;
    int number = 0;  // That transform's number.
  };

  // Writes a range of phases. No loop is merged into a phase outside it.
  void write_phases(int64_t begin, int64_t end) {
    end_ = end;
    for (int64_t done = begin, phase = begin; done < end; ++phase) {
      if (loop_at(phase)) continue;
      const int64_t load = phase < end ? start_of_load(done, phase) : end;
      if (done < load) done = write_in_place(done, load);
      for (; done < load; ++done) write_loop(done);
      if (phase == end) break;
      done = transform_at(phase)   ? write_transform(load, phase)
             : reduction_at(phase) ? write_reduction(load, phase)
                                   : write_overlap(load, phase);
      phase = done - 1;
    }
  }

  // Returns how many threads the pointwise loops in that range of phases want on each row; 0 if
  // those of the stages are enough.
  int row_threads(int64_t begin, int64_t end) const {
    return std::accumulate(row_threads_.begin() + begin, row_threads_.begin() + end, 0, larger);
  }

  // Returns the thread mapping of the pointwise loops in that range of phases, outside a stage.
  std::string mapping(int64_t begin, int64_t end) const {
    if (loops_across_.lower_bound(begin) != loops_across_.lower_bound(end)) return "kAcross";
    return row_threads(begin, end) ? concat(row_threads(begin, end)) : "kAsStages";
  }

  const LoopPhase* loop_at(int64_t phase) const {
    return phase < end_ ? std::get_if<LoopPhase>(&section_.phases[phase]) : nullptr;
  }
  const TransformPhase* transform_at(int64_t phase) const {
    return std::get_if<TransformPhase>(&section_.phases[phase]);
  }

  const ReducePhase* reduction_at(int64_t phase) const {
    return std::get_if<ReducePhase>(&section_.phases[phase]);
  }

  // A loop over the points from `first` on, and the source that tests whether a point is among
  // them.
  struct Stretch {
    const LoopPhase* loop;
    int64_t first;
    std::string test;
  };

  // Whether loops stand alone, give the input of a phase, or take the result of a transform.
  enum class Role { kAlone, kLoad, kStore };

  // The input of a phase other than a loop.
  struct Input {
    int64_t buffer, points;
    int width;
  };

  Input input_of(int64_t phase) const {
    if (const TransformPhase* const transform = transform_at(phase))
      return {transform->buffer, transform->input_points(), transform->input_width()};
    if (const ReducePhase* const reduction = reduction_at(phase))
      return {reduction->buffer, reduction->count, reduction->width};
    const OverlapPhase& overlap = std::get<OverlapPhase>(section_.phases[phase]);
    return {overlap.buffer, overlap.framing.length, 1};
  }

  static bool unrolls(const LoopPhase& loop) {
    return loop.instructions.size() <= cuda_tuning::kMaxUnrolledInstructions;
  }

  // Returns the first of the pointwise loops, from `earliest` on, that together fill the input of
  // `phase` and can be merged into its load. Returns `phase` if there are none.
  int64_t start_of_load(int64_t earliest, int64_t phase) const {
    const auto [buffer, points, width] = input_of(phase);
    int64_t start = phase, missing = points;
    for (; missing > 0 && start > earliest; missing -= loop_at(--start)->count) {
      const LoopPhase& loop = *loop_at(start - 1);
      const Addresses* const access = only_access(loop, buffer, width);
      if (!access || !unrolls(loop) || touches(loop, buffer, is_load) ||
          access->offset / width + loop.count != missing) {
        return phase;
      }
    }
    return missing == 0 ? start : phase;
  }

  // Returns the first phase after the pointwise loops that can be merged into the store of the
  // transform at `phase`.
  int64_t end_of_store(int64_t phase) const {
    const TransformPhase& transform = *transform_at(phase);
    int64_t next = phase + 1, end = next;
    if (transform.kind == FftKind::kRealToHalf || has_spare_threads_ ||
        !gpu_core_of(transform.length, transform.kind).finishes_in_registers()) {
      return end;
    }
    while (loop_at(next)) ++next;
    for (const int64_t limit = next < end_ ? start_of_load(end, next) : end_; end < limit; ++end) {
      const LoopPhase& loop = *loop_at(end);
      if (!only_access(loop, transform.buffer, transform.output_width()) || !unrolls(loop) ||
          touches(loop, transform.buffer, is_store) || fills_buffers(loop) || row_threads_[end]) {
        break;
      }
    }
    return is_dead(section_, transform.buffer, end) ? end : phase + 1;
  }

  // Whether the loop writes a buffer other than an accumulator, and so needs more shared memory.
  static bool fills_buffers(const LoopPhase& loop) {
    return std::any_of(loop.instructions.begin(), loop.instructions.end(),
                       [&](const Instruction& i) {
                         return is_store(i.opcode) && i.access.is_buffer &&
                                !touches(loop, i.access.array, is_load);
                       });
  }

  void take_shared_buffer(Buffer& buffer) {
    if (buffer.shared_buffer >= 0) return;
    if (free_.empty()) free_.insert(shared_buffers_++);
    buffer.shared_buffer = free_.extract(free_.begin()).value();
  }

  // Frees the shared buffers that nothing reads from that phase on. A buffer is kept if consecutive
  // loops are still filling it.
  void free_dead_buffers(int64_t phase) {
    for (int64_t i = 0; i < section_.buffers; ++i) {
      if (buffers_[i].shared_buffer < 0 || !is_dead(section_, i, phase)) continue;
      const LoopPhase *const last = loop_at(phase - 1), *const next = loop_at(phase);
      if (last && next && touches(*last, i, is_store) && touches(*next, i, is_store)) continue;
      free_.insert(buffers_[i].shared_buffer);
      buffers_[i] = {};
    }
  }

  // Returns the loop's store if it has only one, which fills consecutive points of a new buffer.
  const Addresses* only_store(const LoopPhase& loop) const {
    const auto stores = [](const Instruction& i) { return is_store(i.opcode); };
    const Instruction& last = loop.instructions.back();
    const bool has_one = stores(last) && std::none_of(loop.instructions.begin(),
                                                      loop.instructions.end() - 1, stores);
    if (!has_one || !last.access.is_buffer || buffers_[last.access.array].shared_buffer >= 0)
      return nullptr;
    return only_access(loop, last.access.array, last.access.width);
  }

  // Writes the loops from `begin` on that only turn a transform's result into another buffer, so
  // that both have the same shared memory. Returns the phase after them, which is at most `limit`.
  int64_t write_in_place(int64_t begin, int64_t limit) {
    const TransformPhase* const before = begin > 0 ? transform_at(begin - 1) : nullptr;
    const Addresses* const first = only_store(*loop_at(begin));
    if (!before || !first || !free_.empty()) return begin;
    Input filled{first->array, 0, first->width};
    int64_t end = begin;
    for (; loop_at(end) && touches(*loop_at(end), filled.buffer, is_store); ++end) {
      const Addresses* const store = only_store(*loop_at(end));
      if (end == limit || !store || !unrolls(*loop_at(end)) || store->width != filled.width ||
          store->offset != filled.points * filled.width) {
        return begin;
      }
      filled.points += loop_at(end)->count;
    }
    if (filled.points * filled.width > before->size() || !is_dead(section_, before->buffer, end))
      return begin;
    write_load(begin, end, filled);
    write_refill(buffers_[filled.buffer].shared_buffer, filled.points, begin, end);
    return end;
  }

  void write_loop(int64_t phase) {
    const LoopPhase& loop = *loop_at(phase);
    body_ << "Tile::run<" << loop.count << ", " << mapping(phase, phase + 1) << ", "
          << unrolls(loop) << ">(" << pointwise({{&loop, 0, ""}}, -1, 0, Role::kAlone) << ");\n";
    if (phase + 1 < static_cast<int64_t>(section_.phases.size())) body_ << "__syncthreads();\n";
    free_dead_buffers(phase + 1);
  }

  // Writes the loops from `load` up to `phase`, if there are any, as one that gives its input,
  // and allocates a shared buffer for the phase's input. Returns whether that shared buffer may
  // still hold data which the phase reads.
  bool write_load(int64_t load, int64_t phase, const Input& input) {
    const auto [number, points, width] = input;
    Buffer& buffer = buffers_[number];
    if (load == phase) {
      require(buffer.shared_buffer >= 0 && !buffer.transform, kDamaged,
              "a phase's buffer is not filled");
      return true;
    }
    std::vector<Stretch> stretches;
    for (int64_t i = load; i < phase; ++i) {
      const LoopPhase& loop = *loop_at(i);
      const int64_t first = only_access(loop, number, width)->offset / width;
      stretches.push_back(
          {&loop, first,
           concat(i > load ? "else " : "",
                  i + 1 < phase ? concat("if (at.point < ", first + loop.count, ") ") : "")});
    }
    body_ << "const auto load" << loads_ << " = "
          << pointwise(stretches, number, width, Role::kLoad) << ";\n";
    const std::set<int> idle = free_;
    free_dead_buffers(phase);
    const int shared_buffers = shared_buffers_;
    take_shared_buffer(buffer);
    return buffer.shared_buffer < shared_buffers && idle.count(buffer.shared_buffer) == 0;
  }

  // Fills a shared buffer from the last load, which stands for that range of phases.
  void write_refill(int shared_buffer, int64_t points, int64_t begin, int64_t end) {
    body_ << "Tile::refill<" << points << ", " << mapping(begin, end) << ">(" << shared_buffer
          << ", load" << loads_++ << ");\n";
  }

  // Writes an overlap-add with its load, and returns the next phase.
  int64_t write_overlap(int64_t load, int64_t phase) {
    const auto& [buffer, array, framing] = std::get<OverlapPhase>(section_.phases[phase]);
    write_load(load, phase, input_of(phase));
    const int shared_buffer = buffers_[buffer].shared_buffer;
    if (load < phase) write_refill(shared_buffer, framing.length, load, phase);
    buffers_[buffer].transform = nullptr;
    body_ << "Tile::overlap_add(" << shared_buffer << ", {" << framing.signals << ", "
          << framing.samples << ", " << framing.frames << ", " << framing.length << ", "
          << framing.hop << ", " << framing.lead << "}, a" << section_.aliases[array] << ", (T*)a"
          << section_.aliases[carries_++] << ");\n__syncthreads();\n";
    free_dead_buffers(phase + 1);
    return phase + 1;
  }

  // Writes a reduction with its load, and returns the next phase.
  int64_t write_reduction(int64_t load, int64_t phase) {
    const auto [number, combiner, count, width] = *reduction_at(phase);
    write_load(load, phase, input_of(phase));
    const int shared_buffer = buffers_[number].shared_buffer;
    buffers_[number].transform = nullptr;
    body_ << "Tile::reduce<" << count << ">(" << shared_buffer
          << ", [](T a, T b) { return instructions::" << signature_of(combiner).name
          << "(a, b); }, "
          << (load < phase ? concat("load", loads_++) : reader(shared_buffer, width)) << ");\n";
    return phase + 1;
  }

  // Returns a loop that gives the points of a shared buffer which holds them in natural order.
  static std::string reader(int shared_buffer, int width) {
    return concat("pointwise([](Place at, int) { return Tile::", width == 1 ? "real" : "complex",
                  "_at(", shared_buffer, ", at.line, at.point); })");
  }

  // Writes a transform with its load and its store, and returns the first phase after them.
  int64_t write_transform(int64_t load, int64_t phase) {
    const TransformPhase& transform = *transform_at(phase);
    const int number = transforms_++, width = transform.input_width();
    // In three cases the load fills a shared buffer rather than feed the first stage. That stage
    // would leave spare threads idle, compute each bin of a half spectrum twice, or scatter loads.
    const bool goes_through_shared =
        has_spare_threads_ || transform.kind == FftKind::kHalfToReal || row_threads(load, phase);
    const bool reads_own_buffer = write_load(load, phase, input_of(phase));
    Buffer& buffer = buffers_[transform.buffer];
    buffer = {buffer.shared_buffer, &transform, number};
    const std::string name = concat("transform", number);
    body_ << "const FusedTransform<Tile, " << static_cast<int>(transform.kind) << ", "
          << transform.length << ", " << transform.inverse << ", "
          << gpu_core_of(transform.length, transform.kind).type_name() << "> " << name << "("
          << buffer.shared_buffer << ", twiddles" << number << ", half_twiddles" << number << ", "
          << literal(transform.scale) << ", " << literal(transform.interior_weight) << ");\n";

    if (load < phase && !goes_through_shared) {
      body_ << name << ".begin<" << reads_own_buffer << ">(load" << loads_++ << ");\n";
    } else {
      if (load < phase) write_refill(buffer.shared_buffer, transform.input_points(), load, phase);
      body_ << name << ".begin<true>(" << reader(buffer.shared_buffer, width) << ");\n";
    }
    return write_store(name, phase);
  }

  int64_t write_store(const std::string& name, int64_t phase) {
    const TransformPhase& transform = *transform_at(phase);
    const int64_t end = end_of_store(phase), width = transform.output_width();
    if (end == phase + 1) {
      body_ << name << ".finish();\n";
      return end;
    }
    std::vector<Stretch> stretches;
    for (int64_t i = phase + 1; i < end; ++i) {
      const LoopPhase& loop = *loop_at(i);
      const int64_t first = only_access(loop, transform.buffer, width)->offset / width;
      const std::string test =
          concat("if (at.point >= ", first, " && at.point < ", first + loop.count, ") ");
      stretches.push_back({&loop, first, loop.count == transform.length ? "" : test});
    }
    body_ << name << ".finish_into(" << pointwise(stretches, transform.buffer, width, Role::kStore)
          << ");\n"
          << (end < static_cast<int64_t>(section_.phases.size()) ? "__syncthreads();\n" : "");
    free_dead_buffers(end);
    return end;
  }

  // Returns the source of a `Pointwise` that runs the stretches. An access to the buffer
  // `in_registers` becomes the variable `value`, which has that width.
  std::string pointwise(const std::vector<Stretch>& stretches, int64_t in_registers, int width,
                        Role role) {
    const std::string head = "const auto line = line_of(at.line);\n";
    std::string fetch, compute;
    int64_t reals = 0, varying = 0;
    for (const auto& [loop, first, test] : stretches) {
      const std::string start = concat(test, "{\nconst int p = at.point - ", first, ";\n");
      const Fetches fetches = fetches_of(*loop, section_);
      fetch += start;
      compute += start;
      for (size_t i = 0; i < loop->instructions.size(); ++i) {
        const Instruction& instruction = loop->instructions[i];
        const int position = fetches.positions[i];
        const std::string text = statement(instruction, position, loop->count, in_registers);
        fetch += position >= 0 ? fetch_of(instruction, position, section_) : "";
        fetch += fetches.gives_an_address[i] ? text : "";
        compute += text;
      }
      reals = larger(reals, fetches.reals), varying = larger(varying, fetches.varying_reals);
      fetch += "}\n";
      compute += "}\n";
    }
    // The parameters have explicit types, since a generic lambda with a long chain of constants
    // takes NVRTC exponential time.
    const std::string fetched = reals ? concat("Fetched<T, ", reals, ">") : "int";
    const std::string value = width == 1 ? "T value" : "Complex<T> value";
    compute =
        concat("[&](Place at, ", fetched, " fetched", role == Role::kStore ? ", " + value : "",
               ") {\n", head, role == Role::kLoad ? value + ";\n" : "", compute,
               role == Role::kLoad ? "return value;\n}" : "}");
    if (reals == 0) return concat("pointwise(", compute, ")");
    // A store's transform still holds its own points in registers.
    const int64_t room = cuda_tuning::kMaxFetchedReals / (role == Role::kStore ? 2 : 1);
    const int64_t batch =
        unrolls(*stretches[0].loop) ? floor_power_of_two(room / larger(varying, 1)) : 1;
    return concat("pointwise<", batch, ">([&](Place at) {\n", head, fetched, " fetched{};\n", fetch,
                  "return fetched;\n}, ", compute, ")");
  }

  // Returns the source of an instruction for point p of a loop over `points`. A load that has been
  // fetched has that position in `fetched`, and any other instruction has -1.
  std::string statement(const Instruction& instruction, int position, int64_t points,
                        int64_t in_registers) {
    const Opcode opcode = instruction.opcode;
    const Signature& signature = signature_of(opcode);
    const Addresses& access = instruction.access;
    std::string inputs, result;
    for (int i = 0; i < signature.inputs; ++i)
      inputs += concat(i ? ", v" : "v", instruction.inputs[i]);
    if (opcode == Opcode::kConstant) {
      result = literal_with_bits(instruction.constant);
    } else if (opcode == Opcode::kConstantInteger) {
      result = concat("Integer(", static_cast<uint64_t>(instruction.constant), "ULL)");
    } else if (opcode == Opcode::kIndex) {
      result = concat(line_offset(access, "L"), " + p * ", access.step, "L");
    } else if (position >= 0) {
      result = fetched_value(instruction, position);
    } else if (!is_move(opcode)) {
      result = concat("instructions::", signature.name, "(", inputs, ")");
    } else {
      const bool stores = is_store(opcode), is_integer = moves_integers(opcode),
                 converts = !access.is_buffer && access.width == 1;
      result = !access.is_buffer              ? element(instruction, section_)
               : access.array == in_registers ? "value"
                                              : slot(access, points, stores);
      // A buffer of real numbers holds an integer as its bits.
      if (is_integer && access.is_buffer) {
        if (stores) inputs = concat("instructions::bit_cast<T>(", inputs, ")");
        if (!stores) result = concat("instructions::bit_cast<Integer>(T(", result, "))");
      }
      if (stores) {
        return concat(access.is_buffer ? "" : "if (line.exists) ",
                      converts ? concat("instructions::narrow(", inputs, ", ", result, ")")
                               : concat(result, " = {", inputs, "}"),
                      ";\n");
      }
      if (converts && !is_integer) result = concat("instructions::widen<T>(", result, ")");
    }
    const int first = instruction.output;
    if (signature.outputs == 1) {
      return concat("const ", signature.output_types == "i" ? "Integer" : "T", " v", first, " = ",
                    result, ";\n");
    }
    return concat("const Complex<T> z", first, " = ", result, ";\nconst T v", first, " = z", first,
                  ".re, v", first + 1, " = z", first, ".im;\n");
  }

  std::string slot(const Addresses& access, int64_t points, bool stores) {
    require_whole_points(access);
    Buffer& buffer = buffers_[access.array];
    if (stores) take_shared_buffer(buffer), buffer.transform = nullptr;
    require(buffer.shared_buffer >= 0, kDamaged, "a pointwise loop reads an empty buffer");
    const int64_t first = access.offset / access.width, step = access.step / access.width;
    const std::string index = concat(first, " + p * ", step);
    if (buffer.transform == nullptr) {
      return concat("Tile::", access.width == 1 ? "real" : "complex", "_at(", buffer.shared_buffer,
                    ", at.line, ", index, ")");
    }
    const TransformPhase& transform = *buffer.transform;
    require(access.width == transform.output_width() &&
                larger(first, first + (points - 1) * step) < transform.output_points(),
            kDamaged, "a pointwise loop reads what its transform has not made");
    return concat("transform", buffer.number, ".at(at.line, ", index, ")");
  }

  const Section& section_;
  const bool has_spare_threads_;
  const std::set<int64_t> loops_across_;
  const std::vector<int> row_threads_;
  std::vector<Buffer> buffers_;
  std::set<int> free_;
  int shared_buffers_ = 0, transforms_, loads_ = 0;
  int64_t end_ = 0;  // The end of the range of phases that is being written.
  int64_t carries_;  // The number of the array for the next overlap-add's carries.
  std::ostringstream body_;
};

}  // namespace

GpuSection write_gpu_section(const Section& section, int first_transform) {
  return Writer(section, first_transform).written();
}

}  // namespace jaxops
