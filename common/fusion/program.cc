#include "common/fusion/program.h"

#include <atomic>
#include <cmath>
#include <cstring>

#include "common/base/errors.h"
#include "common/base/lru_cache.h"

namespace jaxops {
namespace {

// These limits are far beyond what Python writes, and keep all sums and products within 64 bits.
constexpr int64_t kMaxDistance = int64_t{1} << 44, kMaxBufferSize = int64_t{1} << 31;
constexpr int64_t kMaxRepeats = 1 << 10, kMaxScratchSize = 1 << 24, kMaxBreaks = 64;

constexpr size_t kMaxCachedPrograms = 1024;
constexpr int64_t kMaxCachedProgramBytes = 256 << 20;

// Each word has an odd weight of its own, so a change to any one of them changes the sum.
int64_t checksum(const int64_t* begin, const int64_t* end) {
  uint64_t sum = 0, weight = 1;
  for (; begin < end; ++begin, weight += 2) sum += weight * static_cast<uint64_t>(*begin);
  return static_cast<int64_t>(sum);
}

class Reader {
 public:
  Reader(const Shape& words, const std::vector<ArrayType>& arrays, int64_t operands)
      : next_(words.data()), end_(next_ + words.size()), operands_(operands) {
    program_.arrays = arrays;
    program_.first_scratch = arrays.size();
    program_.words = words.size();
  }

  Program read() && {
    check(program_.words <= kMaxWords, "it has ", program_.words, " words");
    const int64_t version = word("the version");
    require(version == kProgramVersion, "the program has version ", version,
            ", and this jaxops runs version ", kProgramVersion,
            "; clear JAX's compilation cache, which holds another release's programs");
    const int64_t sum = word("the checksum");
    check(sum == checksum(next_, end_), "its checksum is wrong");
    program_.double_precision = integer("the precision", 0, 1);
    read_aliases();
    read_stacks();
    read_scratch();
    for (int64_t left = count("the number of sections"); left > 0; --left) read_section();
    const bool is_simple = program_.sections.size() == 1 && program_.chunks == 1 &&
                           program_.first_scratch == std::ptrdiff_t(program_.arrays.size());
    check(is_simple || program_.sections.size() > 1, "a single section has chunks");
    for (const Section& section : program_.sections) {
      check((is_simple && section.end_repeated == 0) || section.overlaps().empty(),
            "an overlap-add is repeated or has chunks");
    }
    check(next_ == end_, "words follow its last phase");
    return std::move(program_);
  }

 private:
  template <class... Parts>
  static void check(bool condition, const Parts&... cause) {
    require(condition, kDamaged, cause...);
  }

  int64_t word(const char* what) {
    check(next_ < end_, "it ends before ", what);
    return *next_++;
  }

  int64_t integer(const char* what, int64_t least, int64_t most) {
    const int64_t value = word(what);
    check(least <= value && value <= most, what, " must be from ", least, " to ", most, ", got ",
          value);
    return value;
  }

  int64_t count(const char* what) { return integer(what, 1, end_ - next_); }
  int64_t distance(const char* what) { return integer(what, -kMaxDistance, kMaxDistance); }

  double real(const char* what) {
    const int64_t bits = word(what);
    double value;
    std::memcpy(&value, &bits, sizeof(value));
    return value;
  }

  void read_aliases() {
    for (int64_t array = 0; array < static_cast<int64_t>(program_.arrays.size()); ++array) {
      const int64_t alias = array < operands_ ? array : integer("an alias", 0, array);
      const ArrayType own = program_.arrays[array], other = program_.arrays[alias];
      check(alias == array ||
                (alias < operands_ && own.scalar == other.scalar && own.size == other.size),
            "array ", array, " cannot take the memory of array ", alias);
      program_.aliases.push_back(alias);
    }
  }

  void read_stacks() {
    std::vector<ArrayType>& arrays = program_.arrays;
    const std::vector<ArrayType> whole = arrays;
    for (int64_t left = integer("the number of stacks", 0, operands_); left > 0; --left) {
      const int64_t array = integer("a stack", 0, operands_ - 1);
      const int64_t index = integer("an index", 0, operands_ - 1);
      const int64_t slices = integer("the number of slices", 1, arrays[array].size);
      const auto [scalar, size] = whole[index];
      check(size == 1 && (scalar == Scalar::kInt32 || scalar == Scalar::kInt64), "array ", index,
            " is no index");
      check(arrays[array].size == whole[array].size && whole[array].size % slices == 0, "array ",
            array, " does not have ", slices, " slices");
      for (size_t i = 0; i < arrays.size(); ++i) {
        if (program_.aliases[i] == array) arrays[i].size /= slices;
      }
      program_.stacks.push_back({array, index, slices});
    }
  }

  // Each chunk and each line writes something, which bounds how many of them there can be.
  void read_scratch() {
    for (size_t i = operands_; i < program_.arrays.size(); ++i) {
      max_lines_ = larger(max_lines_, program_.arrays[i].size);
    }
    check(max_lines_ > 0, "it has no result");
    program_.chunks = integer("the number of chunks", 1, smaller(max_lines_, INT32_MAX));
    for (int64_t left = integer("the number of scratch arrays", 0, kMaxBuffers); left > 0; --left) {
      const int64_t size = integer("the size of a scratch array", 1, kMaxScratchSize);
      program_.aliases.push_back(program_.arrays.size());
      program_.arrays.push_back({program_.scalar(), size});
      max_lines_ = larger(max_lines_, size * program_.chunks);
    }
  }

  void read_section() {
    section_ = {program_};
    int64_t room = max_lines_;
    for (int64_t rank = integer("the rank", 0, kMaxBatchRank); rank > 0; --rank) {
      room /= section_.batch.emplace_back(integer("a size of the batch", 1, room));
    }
    check(product(section_.batch) % program_.chunks == 0, "its chunks are not equal");
    section_.buffers = integer("the number of buffers", 0, kMaxBuffers);
    section_.buffer_size = integer("the size of a buffer", 1, kMaxBufferSize);
    section_.repeats = integer("the number of repeats", 1, kMaxRepeats);
    section_.first_repeated = integer("a phase", 0, kMaxWords);
    section_.end_repeated = integer("a phase", section_.first_repeated, kMaxWords);
    const int64_t phases =
        integer("the number of phases", larger(section_.end_repeated, 1), kMaxWords);
    for (int64_t phase = 0; phase < phases; ++phase) {
      const int64_t kind = integer("the kind of a phase", 0, 3);
      if (kind == 0) section_.phases.emplace_back(read_loop());
      if (kind == 1) section_.phases.emplace_back(read_transform());
      if (kind == 2) section_.phases.emplace_back(read_overlap());
      if (kind == 3) section_.phases.emplace_back(read_reduction());
    }
    check(section_.buffer_size <= most_written(), "its buffers are longer than its lines");
    program_.sections.push_back(std::move(section_));
  }

  // Returns how many real numbers the section's phases could put into one buffer.
  int64_t most_written() const {
    int64_t size = 0;
    for (const Phase& phase : section_.phases) {
      if (const auto* const loop = std::get_if<LoopPhase>(&phase)) size += 2 * loop->count;
      if (const auto* const transform = std::get_if<TransformPhase>(&phase))
        size += transform->size();
    }
    return size;
  }

  LoopPhase read_loop() {
    LoopPhase loop{integer("the number of points", 1, section_.buffer_size), 0, {}};
    std::string types;  // The type of each value so far.
    for (int64_t left = count("the number of instructions"); left > 0; --left) {
      Instruction& instruction = loop.instructions.emplace_back();
      const Opcode opcode = Opcode(integer("an opcode", 0, std::size(kSignatures) - 1));
      const Signature& signature = signature_of(opcode);
      instruction.opcode = opcode;
      for (int i = 0; i < signature.inputs; ++i) {
        instruction.inputs[i] = integer("an input", 0, loop.values - 1);
        check(types[instruction.inputs[i]] == signature.input_types[i], "an input of ",
              signature.name, " has the wrong type");
      }
      instruction.output = loop.values;
      loop.values += signature.outputs;
      types += signature.output_types;
      if (is_constant(opcode)) instruction.constant = word("a constant");
      if (opcode == Opcode::kIndex) instruction.access = read_index(loop.count);
      if (is_move(opcode)) instruction.access = read_access(opcode, loop.count);
    }
    return loop;
  }

  Addresses read_index(int64_t points) {
    Addresses index{false, -1, 1, distance("an offset"), distance("a step")};
    check(read_strides(index, points, {0, INT32_MAX}), "an index is out of range");
    return index;
  }

  Addresses read_access(Opcode opcode, int64_t points) {
    const bool loads = is_load(opcode);
    const int width = loads ? signature_of(opcode).outputs : signature_of(opcode).inputs;
    const int64_t arrays = program_.arrays.size();
    const int64_t number = integer("an array", 0, arrays + section_.buffers - 1);
    const bool is_buffer = number >= arrays;
    Addresses access{is_buffer, is_buffer ? number - arrays : number, width, distance("an offset"),
                     distance("a step")};
    const Scalar own = program_.scalar();
    const ArrayType type =
        is_buffer ? ArrayType{own, section_.buffer_size} : program_.arrays[number];
    check(number >= program_.first_scratch || loads == (number < operands_), "it ",
          loads ? "reads" : "writes", " array ", number);
    check(width == 1 || type.scalar == own, "array ", number, " is not of its precision");
    check(number >= program_.first_scratch || type.size % width == 0, "array ", number,
          " does not hold whole complex numbers");
    const bool has_integers = Scalar::kInt8 <= type.scalar && type.scalar <= Scalar::kInt64;
    check(is_buffer || has_integers || !moves_integers(opcode), "array ", number,
          " holds no integers");
    check(!is_gather(opcode) || (number < operands_ && type.scalar == own && type.size > 0),
          "it gathers from array ", number);
    const int64_t margin = is_gather(opcode) ? INT32_MAX : 0;
    check(read_strides(access, points, {-margin, type.size + margin}), "it reaches outside array ",
          number);
    return access;
  }

  // Reads the strides of an access, and returns whether all its addresses are in that range.
  bool read_strides(Addresses& access, int64_t points, Range allowed) {
    __int128 lowest = access.offset, highest = access.offset + access.width - 1;
    const auto reach = [&](int64_t stride, int64_t count) {
      (stride < 0 ? lowest : highest) += static_cast<__int128>(stride) * (count - 1);
    };
    reach(access.step, points);
    if (access.is_buffer) return lowest >= allowed.begin && highest < allowed.end;
    const int64_t repeats = section_.runs_of(section_.phases.size()), rank = section_.batch.size();
    const int64_t stride = distance("a stride");
    reach(access.repeat_stride = repeats > 1 ? stride : 0, repeats);
    for (int64_t axis = 0; axis < rank; ++axis) access.strides.push_back(stride_along(axis));
    for (int64_t left = integer("the number of breaks", 0, kMaxBreaks); left > 0; --left) {
      const int64_t axis = integer("an axis", 0, rank - 1);
      access.breaks.push_back({axis, integer("an index", 1, section_.batch[axis] - 1),
                               distance("an offset"), stride_along(axis)});
    }
    for (int64_t axis = 0; axis < rank; ++axis) {
      const auto [least, most] = extremes_along(access, axis);
      lowest += least, highest += most;
    }
    return lowest >= allowed.begin && highest < allowed.end;
  }

  int64_t stride_along(int64_t axis) {
    const int64_t most = kMaxDistance / section_.batch[axis];
    return integer("a stride", -most, most);
  }

  // Returns the least and the greatest offset along a batch axis, which lie at its ends or breaks.
  std::pair<int64_t, int64_t> extremes_along(const Addresses& access, int64_t axis) const {
    int64_t index[kMaxBatchRank] = {}, least = 0, most = 0;
    const auto visit = [&](int64_t at) {
      index[axis] = at;
      least = smaller(least, access.line_offset(index));
      most = larger(most, access.line_offset(index));
    };
    visit(section_.batch[axis] - 1);
    for (const Break& at : access.breaks) {
      if (at.axis == axis) visit(at.first - 1), visit(at.first);
    }
    return {least, most};
  }

  ReducePhase read_reduction() {
    const ReducePhase reduction{integer("a buffer", 0, section_.buffers - 1),
                                Opcode(integer("an opcode", 0, std::size(kSignatures) - 1)),
                                integer("the number of points", 1, section_.buffer_size),
                                static_cast<int>(integer("a width", 1, 2))};
    const Opcode combiner = reduction.combiner;
    check(combiner == Opcode::kAdd || combiner == Opcode::kMaximum || combiner == Opcode::kMinimum,
          signature_of(combiner).name, " cannot reduce");
    check(reduction.count * reduction.width <= section_.buffer_size,
          "a reduction is longer than its buffer");
    return reduction;
  }

  TransformPhase read_transform() {
    const TransformPhase transform{integer("a buffer", 0, section_.buffers - 1),
                                   FftKind(integer("the kind of a transform", 0, 2)),
                                   integer("a length", 1, section_.buffer_size),
                                   integer("a direction", 0, 1) == 1,
                                   real("a scale"),
                                   real("a weight")};
    check(transform.size() <= section_.buffer_size, "a transform is longer than its buffer");
    check(std::isfinite(transform.scale * transform.interior_weight), "a scale is not finite");
    return transform;
  }

  OverlapPhase read_overlap() {
    check(section_.buffer_size <= kMaxFrameBufferSize, "its buffers are too long for frames");
    const int64_t buffer = integer("a buffer", 0, section_.buffers - 1);
    const int64_t array = integer("a result", operands_, program_.arrays.size() - 1);
    const int64_t lines = product(section_.batch),
                  frames = integer("the number of frames", 1, lines);
    const int64_t length = integer("the length of a frame", 1, section_.buffer_size);
    const int64_t hop = integer("a hop", 1, kMaxDistance / frames),
                  lead = integer("a lead", 0, length);
    const auto [scalar, size] = program_.arrays[array];
    const int64_t signals = lines / frames;
    check(scalar == program_.scalar() && lines % frames == 0 && size % signals == 0, "array ",
          array, " cannot hold the sums of its frames");
    return {buffer, array, {signals, size / signals, frames, length, hop, lead}};
  }

  const int64_t *next_, *const end_;
  const int64_t operands_;
  int64_t max_lines_ = 0;
  Program program_{};
  Section section_{};  // The section that is being read.
};

}  // namespace

std::vector<OverlapPhase> Section::overlaps() const {
  std::vector<OverlapPhase> found;
  for (const auto& phase : phases) {
    if (const auto* const overlap = std::get_if<OverlapPhase>(&phase)) found.push_back(*overlap);
  }
  return found;
}

int64_t buffer_of(const Phase& phase) {
  if (const auto* const transform = std::get_if<TransformPhase>(&phase)) return transform->buffer;
  if (const auto* const overlap = std::get_if<OverlapPhase>(&phase)) return overlap->buffer;
  return std::get<ReducePhase>(phase).buffer;
}

bool touches(const LoopPhase& loop, int64_t buffer, bool (*is_picked)(Opcode)) {
  for (const Instruction& instruction : loop.instructions) {
    const Addresses& access = instruction.access;
    if (is_picked(instruction.opcode) && access.is_buffer && access.array == buffer) return true;
  }
  return false;
}

bool is_dead(const Section& section, int64_t buffer, size_t phase) {
  for (; phase < section.phases.size(); ++phase) {
    const auto* const loop = std::get_if<LoopPhase>(&section.phases[phase]);
    if (loop ? touches(*loop, buffer, is_load) : buffer_of(section.phases[phase]) == buffer)
      return false;
    if (loop && touches(*loop, buffer, is_store)) return true;
  }
  return true;
}

std::shared_ptr<const Program> read_program(const Shape& words,
                                            const std::vector<ArrayType>& arrays, size_t operands) {
  static auto& cache =
      *new LruCache<std::string, const Program>(kMaxCachedPrograms, kMaxCachedProgramBytes);
  static std::atomic<int64_t> serials;
  std::string key;
  key.reserve((2 + 2 * arrays.size() + words.size()) * sizeof(int64_t));
  const auto append = [&](const int64_t* values, size_t count) {
    key.append(reinterpret_cast<const char*>(values), count * sizeof(int64_t));
  };
  const int64_t counts[] = {static_cast<int64_t>(operands), static_cast<int64_t>(arrays.size())};
  append(counts, 2);
  for (const ArrayType& array : arrays) {
    const int64_t type[] = {static_cast<int64_t>(array.scalar), array.size};
    append(type, 2);
  }
  append(words.data(), words.size());
  return cache.get(key, [&] {
    const auto program = std::make_shared<Program>(Reader(words, arrays, operands).read());
    program->serial = serials++;
    return program;
  });
}

}  // namespace jaxops
