// The instructions of a fused kernel. Python reads this table from the CPU module.
//
// Every value has one of two types:
//
//   r  a real number of the kernel's precision. A complex number is two values, a truth value is 0
//      or 1, and a narrower float is a value that has been rounded to its type.
//   i  a signed integer of the same width, whose arithmetic wraps around. As in XLA, x / 0 is -1,
//      x % 0 is x, and a conversion from a real number saturates.
#pragma once

#include <string_view>

namespace jaxops {

// X(enumerator, name, types of the inputs, types of the outputs). Programs hold an instruction's
// position in this list, so a change to the list needs a new kProgramVersion.
#define JAXOPS_FOR_EACH_INSTRUCTION(X)                  \
  X(kConstant, "constant", "", "r")                     \
  X(kLoad, "load", "", "r")                             \
  X(kLoadComplex, "load_complex", "", "rr")             \
  X(kStore, "store", "r", "")                           \
  X(kStoreComplex, "store_complex", "rr", "")           \
  X(kAdd, "add", "rr", "r")                             \
  X(kSubtract, "subtract", "rr", "r")                   \
  X(kMultiply, "multiply", "rr", "r")                   \
  X(kMultiplyAdd, "multiply_add", "rrr", "r")           \
  X(kDivide, "divide", "rr", "r")                       \
  X(kNegate, "negate", "r", "r")                        \
  X(kAbs, "abs", "r", "r")                              \
  X(kCopySign, "copy_sign", "rr", "r")                  \
  X(kSqrt, "sqrt", "r", "r")                            \
  X(kMaximum, "maximum", "rr", "r")                     \
  X(kMinimum, "minimum", "rr", "r")                     \
  X(kLess, "less", "rr", "r")                           \
  X(kLessEqual, "less_equal", "rr", "r")                \
  X(kEqual, "equal", "rr", "r")                         \
  X(kSelect, "select", "rrr", "r")                      \
  X(kRoundToInteger, "round_to_integer", "r", "r")      \
  X(kRoundToFloat32, "round_to_float32", "r", "r")      \
  X(kRoundToFloat16, "round_to_float16", "r", "r")      \
  X(kRoundToBfloat16, "round_to_bfloat16", "r", "r")    \
  X(kExp, "exp", "r", "r")                              \
  X(kExpm1, "expm1", "r", "r")                          \
  X(kLog, "log", "r", "r")                              \
  X(kLog1p, "log1p", "r", "r")                          \
  X(kSin, "sin", "r", "r")                              \
  X(kCos, "cos", "r", "r")                              \
  X(kTanh, "tanh", "r", "r")                            \
  X(kErf, "erf", "r", "r")                              \
  X(kErfc, "erfc", "r", "r")                            \
  X(kPow, "pow", "rr", "r")                             \
  X(kAtan2, "atan2", "rr", "r")                         \
  X(kMultiplyComplex, "multiply_complex", "rrrr", "rr") \
  X(kDivideComplex, "divide_complex", "rrrr", "rr")     \
  X(kAbsComplex, "abs_complex", "rr", "r")              \
  X(kExpComplex, "exp_complex", "rr", "rr")             \
  X(kIndex, "index", "", "i")                           \
  X(kConstantInteger, "constant_integer", "", "i")      \
  X(kLoadInteger, "load_integer", "", "i")              \
  X(kStoreInteger, "store_integer", "i", "")            \
  X(kToReal, "to_real", "i", "r")                       \
  X(kToInteger, "to_integer", "r", "i")                 \
  X(kAddInteger, "add_integer", "ii", "i")              \
  X(kSubtractInteger, "subtract_integer", "ii", "i")    \
  X(kMultiplyInteger, "multiply_integer", "ii", "i")    \
  X(kDivideInteger, "divide_integer", "ii", "i")        \
  X(kRemainderInteger, "remainder_integer", "ii", "i")  \
  X(kAndInteger, "and_integer", "ii", "i")              \
  X(kOrInteger, "or_integer", "ii", "i")                \
  X(kXorInteger, "xor_integer", "ii", "i")              \
  X(kLessInteger, "less_integer", "ii", "r")            \
  X(kEqualInteger, "equal_integer", "ii", "r")          \
  X(kSelectInteger, "select_integer", "rii", "i")       \
  X(kCbrt, "cbrt", "r", "r")                            \
  X(kGather, "gather", "i", "r")                        \
  X(kGatherComplex, "gather_complex", "i", "rr")

enum class Opcode {
#define JAXOPS_ENUMERATOR(enumerator, name, inputs, outputs) enumerator,
  JAXOPS_FOR_EACH_INSTRUCTION(JAXOPS_ENUMERATOR)
#undef JAXOPS_ENUMERATOR
};

struct Signature {
  const char* name;
  std::string_view input_types, output_types;
  int inputs = input_types.size(), outputs = output_types.size();
};

inline constexpr Signature kSignatures[] = {
#define JAXOPS_SIGNATURE(enumerator, name, inputs, outputs) {name, inputs, outputs},
    JAXOPS_FOR_EACH_INSTRUCTION(JAXOPS_SIGNATURE)
#undef JAXOPS_SIGNATURE
};

constexpr int kMaxInputs = 4, kMaxOutputs = 2;

constexpr const Signature& signature_of(Opcode opcode) {
  return kSignatures[static_cast<int>(opcode)];
}
// A gather is a load whose input moves its address on by that many points. An address that then
// lies outside the array is clamped to it.
constexpr bool is_gather(Opcode opcode) {
  return opcode == Opcode::kGather || opcode == Opcode::kGatherComplex;
}
constexpr bool is_load(Opcode opcode) {
  return opcode == Opcode::kLoad || opcode == Opcode::kLoadComplex ||
         opcode == Opcode::kLoadInteger || is_gather(opcode);
}
constexpr bool is_store(Opcode opcode) {
  return opcode == Opcode::kStore || opcode == Opcode::kStoreComplex ||
         opcode == Opcode::kStoreInteger;
}
constexpr bool is_move(Opcode opcode) { return is_load(opcode) || is_store(opcode); }
constexpr bool is_constant(Opcode opcode) {
  return opcode == Opcode::kConstant || opcode == Opcode::kConstantInteger;
}
constexpr bool moves_integers(Opcode opcode) {
  return opcode == Opcode::kLoadInteger || opcode == Opcode::kStoreInteger;
}

}  // namespace jaxops
