// The instructions of a fused kernel. Python reads this table from the CPU module.
//
// Every value is a real number of the kernel's precision. A complex number is two values, a truth
// value is 0 or 1, and a narrower type is a value that has been rounded to it.
#pragma once

namespace jaxops {

// X(enumerator, name, inputs, outputs). Programs hold an instruction's position in this list, so a
// change to it needs a new kProgramVersion.
#define JAXOPS_FOR_EACH_INSTRUCTION(X)           \
  X(kConstant, "constant", 0, 1)                 \
  X(kLoad, "load", 0, 1)                         \
  X(kLoadComplex, "load_complex", 0, 2)          \
  X(kStore, "store", 1, 0)                       \
  X(kStoreComplex, "store_complex", 2, 0)        \
  X(kAdd, "add", 2, 1)                           \
  X(kSubtract, "subtract", 2, 1)                 \
  X(kMultiply, "multiply", 2, 1)                 \
  X(kMultiplyAdd, "multiply_add", 3, 1)          \
  X(kDivide, "divide", 2, 1)                     \
  X(kNegate, "negate", 1, 1)                     \
  X(kAbs, "abs", 1, 1)                           \
  X(kCopySign, "copy_sign", 2, 1)                \
  X(kSqrt, "sqrt", 1, 1)                         \
  X(kMaximum, "maximum", 2, 1)                   \
  X(kMinimum, "minimum", 2, 1)                   \
  X(kLess, "less", 2, 1)                         \
  X(kLessEqual, "less_equal", 2, 1)              \
  X(kEqual, "equal", 2, 1)                       \
  X(kSelect, "select", 3, 1)                     \
  X(kRoundToInteger, "round_to_integer", 1, 1)   \
  X(kRoundToFloat32, "round_to_float32", 1, 1)   \
  X(kRoundToFloat16, "round_to_float16", 1, 1)   \
  X(kRoundToBfloat16, "round_to_bfloat16", 1, 1) \
  X(kExp, "exp", 1, 1)                           \
  X(kExpm1, "expm1", 1, 1)                       \
  X(kLog, "log", 1, 1)                           \
  X(kLog1p, "log1p", 1, 1)                       \
  X(kSin, "sin", 1, 1)                           \
  X(kCos, "cos", 1, 1)                           \
  X(kTanh, "tanh", 1, 1)                         \
  X(kErf, "erf", 1, 1)                           \
  X(kErfc, "erfc", 1, 1)                         \
  X(kPow, "pow", 2, 1)                           \
  X(kAtan2, "atan2", 2, 1)                       \
  X(kMultiplyComplex, "multiply_complex", 4, 2)  \
  X(kDivideComplex, "divide_complex", 4, 2)      \
  X(kAbsComplex, "abs_complex", 2, 1)            \
  X(kExpComplex, "exp_complex", 2, 2)

enum class Opcode {
#define JAXOPS_ENUMERATOR(enumerator, name, inputs, outputs) enumerator,
  JAXOPS_FOR_EACH_INSTRUCTION(JAXOPS_ENUMERATOR)
#undef JAXOPS_ENUMERATOR
};

struct Signature {
  const char* name;
  int inputs, outputs;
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
constexpr bool is_load(Opcode opcode) {
  return opcode == Opcode::kLoad || opcode == Opcode::kLoadComplex;
}
constexpr bool is_store(Opcode opcode) {
  return opcode == Opcode::kStore || opcode == Opcode::kStoreComplex;
}

}  // namespace jaxops
