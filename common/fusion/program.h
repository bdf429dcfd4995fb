// A fused kernel as data. A program is a list of sections. A section says what happens to each of
// its lines, as a list of phases, which hand the line on to each other in buffers:
//
//   loop       a pointwise loop, which runs its instructions for each of `count` points
//   transform  turns a buffer into its Fourier transform
//   overlap    adds a buffer, as a frame, to a result; the lines are the frames of all signals
//   reduce     combines the points of a buffer, and leaves the total in its first point
//
// A range of the phases may be repeated, with the addresses moving on each time. That is how a
// buffer accumulates a sum over a batch axis.
//
// Every section's lines form `chunks` equal, consecutive chunks. A block or worker takes one chunk,
// such as a plane, through all sections, which hand it on in scratch arrays of its own.
//
// A program travels as 64-bit words, with real numbers as the bits of a double:
//
//   program      version checksum is_double alias... stacks stack... chunks scratches size...
//                sections section...
//   stack        operand index slices
//   section      rank batch... buffers buffer_size repeats begin end phases phase...
//   loop         0 count instructions instruction...
//   transform    1 buffer kind length inverse scale interior_weight
//   overlap      2 buffer array frames length hop lead
//   reduce       3 buffer combiner count width
//   instruction  opcode input... [constant | access | index]
//   access       array offset step [strides]
//   index        offset step strides
//   strides      repeat_stride stride... breaks break...
//   break        axis first offset stride
//
// An input is the number of an earlier output in the same loop, and must have the type that the
// instruction takes. Arrays are numbered through the operands, the results, the scratch arrays and
// the buffers, and an access to a buffer has no strides. The `index` instruction yields the address
// that such an access would have. A gather reads an operand, and its access may reach outside it.
//
// A result's alias is its own number, or that of the operand whose memory it takes. Each line then
// stores only where it has done loading: at the same point of the same loop, or before an earlier
// transform or section.
//
// A program sees only one slice of an operand that is a stack, and of the result that takes its
// memory. Another operand holds the slice's index, which is clamped to the stack as XLA would do.
#pragma once

#include <memory>
#include <variant>

#include "common/fourier/fft.h"
#include "common/fusion/instructions.h"
#include "common/math/framing.h"

namespace jaxops {

constexpr int64_t kProgramVersion = 7;
constexpr int kMaxBatchRank = 8;
constexpr int64_t kMaxBuffers = 256, kMaxWords = 1 << 20;
// The CPU holds a frame in every lane, however long.
constexpr int64_t kMaxFrameBufferSize = 1 << 18;

// The type of an array's elements. A complex array counts as one of real numbers, and twice as
// large.
enum class Scalar {
  kBool,
  kInt8,
  kUint8,
  kInt16,
  kUint16,
  kInt32,
  kUint32,
  kInt64,
  kFloat16,
  kBfloat16,
  kFloat32,
  kFloat64
};

constexpr int bytes_of(Scalar scalar) {
  constexpr int kBytes[] = {1, 1, 1, 2, 2, 4, 4, 8, 2, 2, 4, 8};
  return kBytes[static_cast<int>(scalar)];
}

struct ArrayType {
  Scalar scalar;
  int64_t size;
};

struct Stack {
  int64_t array, index;  // The numbers of two operands.
  int64_t slices;
};

// A break in the addresses along a batch axis, as where a roll wraps around. Every line whose index
// along that axis is at least `first` lies further on by offset + index * stride.
struct Break {
  int64_t axis, first, offset, stride;
};

// In repeat r, point i of a line lies at offset + i * step + r * repeat_stride + line_offset().
struct Addresses {
  bool is_buffer;
  int64_t array;  // The number of a buffer, or of any other array; -1 for an index.
  int width;      // 1 for real points, 2 for complex ones.
  int64_t offset, step;
  int64_t repeat_stride = 0;
  Shape strides = {};
  std::vector<Break> breaks = {};

  // The distance between the last lines of the batch, which stands for that between most lines.
  int64_t last_stride() const {
    int64_t stride = strides.empty() ? 0 : strides.back();
    for (const Break& at : breaks) stride += at.axis + 1 == int64_t(strides.size()) ? at.stride : 0;
    return stride;
  }

  // `index` has the line's index along each batch axis.
  int64_t line_offset(const int64_t* index) const {
    int64_t total = 0;
    for (size_t axis = 0; axis < strides.size(); ++axis) total += index[axis] * strides[axis];
    for (const Break& at : breaks) {
      if (index[at.axis] >= at.first) total += at.offset + index[at.axis] * at.stride;
    }
    return total;
  }
};

struct Instruction {
  Opcode opcode;
  int inputs[kMaxInputs];
  int output;        // The number of its output, or of the first of two.
  int64_t constant;  // An integer, or the bits of a double.
  Addresses access;
};

// A loop that writes a buffer reads at most the same point of it, so its points may be taken in any
// order.
struct LoopPhase {
  int64_t count;
  int values;
  std::vector<Instruction> instructions;
};

struct TransformPhase {
  int64_t buffer;
  FftKind kind;
  int64_t length;
  bool inverse;
  double scale, interior_weight;

  // The number of real numbers in the line or in its spectrum, whichever is larger.
  int64_t size() const { return kind == FftKind::kComplex ? 2 * length : length / 2 * 2 + 2; }
  int input_width() const { return kind == FftKind::kRealToHalf ? 1 : 2; }
  int output_width() const { return kind == FftKind::kHalfToReal ? 1 : 2; }
  int64_t input_points() const { return input_width() == 1 ? length : size() / 2; }
  int64_t output_points() const { return output_width() == 1 ? length : size() / 2; }
  // The length of the complex transform that does the work.
  int64_t core_length() const {
    return kind != FftKind::kComplex && length % 2 == 0 ? length / 2 : length;
  }
};

// On a GPU, a call has one more result for each overlap phase, which holds the overlap carries.
// Those results come last, in the order of the phases.
struct OverlapPhase {
  int64_t buffer, array;
  Framing framing;
};

struct ReducePhase {
  int64_t buffer;
  Opcode combiner;  // kAdd, kMaximum or kMinimum, which works on each part of a complex point.
  int64_t count;
  int width;
};

using Phase = std::variant<LoopPhase, TransformPhase, OverlapPhase, ReducePhase>;

// What all sections of a program share.
struct Arrays {
  bool double_precision;
  int64_t chunks;
  std::vector<ArrayType> arrays;
  int64_t first_scratch;  // The arrays before this one are the call's operands and results.
  Shape aliases;          // For each array, the array whose memory it has.

  Scalar scalar() const { return double_precision ? Scalar::kFloat64 : Scalar::kFloat32; }
  Scalar integer_scalar() const { return double_precision ? Scalar::kInt64 : Scalar::kInt32; }
};

struct Section : Arrays {
  Shape batch = {};
  int64_t buffers = 0, buffer_size = 0;
  // The phases from `first_repeated` to below `end_repeated` run `repeats` times.
  int64_t repeats = 1, first_repeated = 0, end_repeated = 0;
  std::vector<Phase> phases = {};

  int64_t lines_per_chunk() const { return product(batch) / chunks; }
  // Whether the instruction loads or stores an operand or a result of the call.
  bool moves_global(const Instruction& instruction) const {
    const Addresses& access = instruction.access;
    return is_move(instruction.opcode) && !access.is_buffer && access.array < first_scratch;
  }
  int64_t runs_of(int64_t phase) const {
    return first_repeated <= phase && phase < end_repeated ? repeats : 1;
  }
  std::vector<OverlapPhase> overlaps() const;
};

struct Program : Arrays {
  int64_t serial;  // A number that no other program has, by which plans are cached.
  std::vector<Stack> stacks;
  std::vector<Section> sections;
  int64_t words;

  int64_t footprint() const { return words * sizeof(Instruction); }
};

// Throws unless the program is whole, and stays within its buffers and within the arrays, of which
// the first `operands` may only be read and the others only written.
std::shared_ptr<const Program> read_program(const Shape& words,
                                            const std::vector<ArrayType>& arrays, size_t operands);

constexpr char kDamaged[] = "the program is damaged: ";

// Returns the buffer that a phase other than a loop works on.
int64_t buffer_of(const Phase& phase);

// Whether the loop has a load or a store, as `is_picked` says, on that buffer.
bool touches(const LoopPhase& loop, int64_t buffer, bool (*is_picked)(Opcode));

// Whether nothing from that phase on reads what the buffer holds before it.
bool is_dead(const Section& section, int64_t buffer, size_t phase);

struct Fused {
  std::shared_ptr<const Program> program;
  std::vector<char*> arrays;
  bool keeps_subnormals;  // This has the meaning of Fft::keeps_subnormals.
};

}  // namespace jaxops
