// A fused kernel as data. The program says what the kernel does to each of its lines, as a list of
// phases, which hand the line on to each other in buffers. A phase is one of these:
//
//   loop       a pointwise loop, which runs its instructions for each of `count` points
//   transform  turns a buffer into its Fourier transform
//   overlap    adds a buffer, as a frame, to a result; the lines are the frames of all signals
//
// A program travels as 64-bit words, with real numbers as the bits of a double:
//
//   program      version checksum is_double alias... rank batch... buffers buffer_size
//                phases phase...
//   loop         0 count instructions instruction...
//   transform    1 buffer kind length inverse scale interior_weight
//   overlap      2 buffer array frames length hop lead
//   instruction  opcode input... [constant | access | index]
//   access       array offset step [stride...]
//   index        offset step stride...
//
// An input is the number of an earlier output in the same loop, and must have the type that the
// instruction takes. Arrays are numbered through the operands, the results and the buffers, and an
// access to a buffer has no strides. The `index` instruction yields the address that such an access
// would have.
//
// A result's alias is its own number, or that of the operand whose memory it takes. Each line then
// stores only where it has done loading: at the same point of the same loop, or before an earlier
// transform.
#pragma once

#include <memory>
#include <variant>

#include "common/fourier/fft.h"
#include "common/fusion/instructions.h"
#include "common/math/framing.h"

namespace jaxops {

constexpr int64_t kProgramVersion = 4;
constexpr int kMaxBatchRank = 8;
constexpr int64_t kMaxBuffers = 256, kMaxWords = 1 << 20;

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

struct ArrayType {
  Scalar scalar;
  int64_t size;
};

// Point i of the line at `index` in the batch lies at offset + i * step + index . strides.
struct Addresses {
  bool is_buffer;
  int64_t array;  // The number of a buffer, or of an operand or result; -1 for an index.
  int width;      // 1 for real points, 2 for complex ones.
  int64_t offset, step;
  Shape strides;
};

struct Instruction {
  Opcode opcode;
  int inputs[kMaxInputs];
  int output;        // The number of its output, or of the first of two.
  int64_t constant;  // An integer, or the bits of a double.
  Addresses access;
};

// A loop never reads a buffer that it writes, so its points may be taken in any order, or twice.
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

struct Program {
  int64_t serial;  // A number that no other program has, by which plans are cached.
  bool double_precision;
  Shape batch;
  std::vector<ArrayType> arrays;
  Shape aliases;  // For each array, the array whose memory it has.
  int64_t buffers, buffer_size;
  std::vector<std::variant<LoopPhase, TransformPhase, OverlapPhase>> phases;
  int64_t words;

  Scalar scalar() const { return double_precision ? Scalar::kFloat64 : Scalar::kFloat32; }
  Scalar integer_scalar() const { return double_precision ? Scalar::kInt64 : Scalar::kInt32; }
  std::vector<OverlapPhase> overlaps() const;
  int64_t footprint() const { return words * sizeof(Instruction); }
};

// Throws unless the program is whole, and stays within its buffers and within the arrays, of which
// the first `operands` may only be read and the others only written.
std::shared_ptr<const Program> read_program(const Shape& words,
                                            const std::vector<ArrayType>& arrays, size_t operands);

constexpr char kDamaged[] = "the program is damaged: ";

// Whether the loop has a load or a store, as `is_picked` says, on that buffer.
bool touches(const LoopPhase& loop, int64_t buffer, bool (*is_picked)(Opcode));

// Whether nothing from that phase on reads what the buffer holds before it.
bool is_dead(const Program& program, int64_t buffer, size_t phase);

struct Fused {
  std::shared_ptr<const Program> program;
  std::vector<char*> arrays;
  bool keeps_subnormals;  // This has the meaning of Fft::keeps_subnormals.
};

}  // namespace jaxops
