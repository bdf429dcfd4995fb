// What a fused kernel does to each of its lines: a list of phases, which hand the line on to each
// other in buffers. A phase is one of these:
//
//   map        runs its instructions for each of `count` points
//   transform  turns a buffer into its Fourier transform
//   overlap    adds a buffer, as a frame, to a result; the lines are the frames of all signals
//
// A program travels as 64-bit words, with real numbers as the bits of a double:
//
//   program      version checksum is_double alias... rank batch... buffers buffer_size
//                phases phase...
//   map          0 count instructions instruction...
//   transform    1 buffer kind length inverse scale interior_weight
//   overlap      2 buffer array frames length hop lead
//   instruction  opcode input... [constant | access]
//   access       array offset step [stride...]
//
// An input is the number of an earlier output in the same map. Arrays are numbered through the
// operands, the results and the buffers, and a buffer's access has no strides. A result's alias is
// its own number, or that of the operand whose memory it takes. Each line then stores only where it
// has done loading: at the same point of the same map, or before an earlier transform.
#pragma once

#include <memory>
#include <variant>

#include "common/fourier/fft.h"
#include "common/fusion/instructions.h"
#include "common/math/framing.h"

namespace jaxops {

constexpr int64_t kProgramVersion = 2;
constexpr int kMaxBatchRank = 8;

// What an array is made of. A complex array counts as one of real numbers, and twice as large.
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
  int64_t array;  // Among the buffers, or else among the operands and results.
  int width;      // 1 for real points, 2 for complex ones.
  int64_t offset, step;
  Shape strides;
};

struct Instruction {
  Opcode opcode;
  int inputs[kMaxInputs];
  int output;  // The first, if it has two.
  double constant;
  Addresses access;
};

// It never reads a buffer that it writes, so its points may be taken in any order, or twice.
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

  // In real numbers: the larger of the line and its spectrum.
  int64_t size() const { return kind == FftKind::kComplex ? 2 * length : length / 2 * 2 + 2; }
  int input_width() const { return kind == FftKind::kRealToHalf ? 1 : 2; }
  int output_width() const { return kind == FftKind::kHalfToReal ? 1 : 2; }
  int64_t input_points() const { return input_width() == 1 ? length : size() / 2; }
  int64_t output_points() const { return output_width() == 1 ? length : size() / 2; }
  // Of the complex transform within it.
  int64_t core_length() const {
    return kind != FftKind::kComplex && length % 2 == 0 ? length / 2 : length;
  }
};

// On a GPU, a call has one more result for each, at the end and in the same order, for its carries.
struct OverlapPhase {
  int64_t buffer, array;
  Framing framing;
};

struct Program {
  int64_t serial;  // No other program has it, so plans can be cached by it.
  bool double_precision;
  Shape batch;
  std::vector<ArrayType> arrays;
  Shape aliases;  // For each array.
  int64_t buffers, buffer_size;
  std::vector<std::variant<LoopPhase, TransformPhase, OverlapPhase>> phases;
  int64_t words;

  Scalar scalar() const { return double_precision ? Scalar::kFloat64 : Scalar::kFloat32; }
  std::vector<OverlapPhase> overlaps() const;
  int64_t footprint() const { return words * sizeof(Instruction); }
};

// Throws unless the program is whole, and stays within its buffers and within the arrays, of which
// the first `operands` may only be read and the others only written.
std::shared_ptr<const Program> read_program(const Shape& words,
                                            const std::vector<ArrayType>& arrays, size_t operands);

constexpr char kDamaged[] = "the program is damaged: ";

// Whether a load or a store of the map, as `is_move` picks, is on that buffer.
bool touches(const LoopPhase& map, int64_t buffer, bool (*is_move)(Opcode));

// Whether nothing from that phase on reads what the buffer holds before it.
bool is_dead(const Program& program, int64_t buffer, size_t phase);

struct Fused {
  std::shared_ptr<const Program> program;
  std::vector<char*> arrays;
  bool keeps_subnormals;  // As for an Fft.
};

}  // namespace jaxops
