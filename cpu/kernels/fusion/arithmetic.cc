// The micro-ops that do arithmetic. An output may share its storage with an input.
#include <functional>

#include "cpu/kernels/fusion/complex_functions.h"
#include "cpu/kernels/fusion/formats.h"

namespace jaxops::JAXOPS_ISA {
namespace {

template <class T, class Function, int... I>
JAXOPS_INLINE void apply(const MicroOp<T>& op, const Block<T>& block, Function function,
                         std::integer_sequence<int, I...>) {
  const Vectors<T> in[] = {{op.in[I], block}...};
  const Vectors<T> first(op.out[0], block), second(op.out[1], block);
#pragma GCC unroll 2
  for (int64_t i = 0, count = block.vectors; i < count; ++i) {
    const auto result = function(in[I][i]...);
    if constexpr (sizeof(result) == sizeof(Vector<T>)) {
      first[i] = result;
    } else {
      first[i] = result.re, second[i] = result.im;
    }
  }
}

// Wraps `function` as a micro-op. The function captures nothing, so one copy of it serves all
// calls.
template <int Inputs, class T, class Function>
typename MicroOp<T>::Run micro_op_of(Function function) {
  static const Function kept = function;
  return [](const MicroOp<T>& op, const Block<T>& block) __attribute__((flatten)) {
    apply(op, block, kept, std::make_integer_sequence<int, Inputs>{});
  };
}

template <class V>
JAXOPS_INLINE V truth(Mask<V> mask) {
  return mask ? splat<RealOf<V>>(1) : V{};
}

// Divides integers as XLA does. Division by 0 and by -1 would trap, so those lanes divide by 1.
template <class I>
JAXOPS_INLINE I quotient(I a, I b) {
  using Unsigned = Vector<std::make_unsigned_t<RealOf<I>>>;
  const I divisor = (b == 0) | (b == -1) ? 1 : b;
  I result;
  if constexpr (sizeof(RealOf<I>) == 4) {
    // Doubles divide 32-bit integers exactly, and unlike integers they do so in vectors.
    using Doubles = Vector<double, 2 * sizeof(I)>;
    result = __builtin_convertvector(
        __builtin_convertvector(a, Doubles) / __builtin_convertvector(divisor, Doubles), I);
  } else {
    result = a / divisor;
  }
  return b == 0 ? -1 : b == -1 ? (I) - (Unsigned)a : result;
}

}  // namespace

template <class T>
typename MicroOp<T>::Run copy_micro_op() {
  return micro_op_of<1, T>([](Vector<T> x) { return x; });
}

template <class T>
typename MicroOp<T>::Run arithmetic_micro_op(Opcode opcode) {
  using V = Vector<T>;
  using I = Vector<IntegerOf<T>>;
  using U = Vector<std::make_unsigned_t<IntegerOf<T>>>;  // Its overflow is defined.
#define JAXOPS_CASE(opcode, ...) \
  case Opcode::opcode:           \
    return micro_op_of<signature_of(Opcode::opcode).inputs, T>(__VA_ARGS__);
#define JAXOPS_LIBRARY_CASE(opcode, name) JAXOPS_CASE(opcode, JAXOPS_LIBRARY_FUNCTION(opcode, name))
  switch (opcode) {
    JAXOPS_CASE(kAdd, [](V a, V b) { return a + b; })
    JAXOPS_CASE(kSubtract, [](V a, V b) { return a - b; })
    JAXOPS_CASE(kMultiply, [](V a, V b) { return a * b; })
    JAXOPS_CASE(kMultiplyAdd, [](V a, V b, V c) { return a * b + c; })
    JAXOPS_CASE(kDivide, [](V a, V b) { return a / b; })
    JAXOPS_CASE(kNegate, [](V x) { return -x; })
    JAXOPS_CASE(kAbs, [](V x) { return magnitude(x); })
    JAXOPS_CASE(kCopySign, [](V x, V sign) { return copy_sign(x, sign); })
    JAXOPS_CASE(kSqrt, [](V x) { return square_root(x); })
    JAXOPS_CASE(kMaximum, [](V a, V b) { return maximum(a, b); })
    JAXOPS_CASE(kMinimum, [](V a, V b) { return -maximum(-a, -b); })
    JAXOPS_CASE(kLess, [](V a, V b) { return truth<V>(a < b); })
    JAXOPS_CASE(kLessEqual, [](V a, V b) { return truth<V>(a <= b); })
    JAXOPS_CASE(kEqual, [](V a, V b) { return truth<V>(a == b); })
    JAXOPS_CASE(kSelect,
                [](V which, V if_zero, V otherwise) { return which == 0 ? if_zero : otherwise; })
    JAXOPS_CASE(kRoundToInteger, [](V x) { return round_to_integer(x); })
    JAXOPS_CASE(kRoundToFloat32, [](V x) { return round_to_float32(x); })
    JAXOPS_CASE(kRoundToFloat16, [](V x) { return round_to_float16(x); })
    JAXOPS_CASE(kRoundToBfloat16, [](V x) { return round_to_bfloat16(x); })
    JAXOPS_CASE(kExp, [](V x) { return exponential(x); })
    JAXOPS_LIBRARY_CASE(kExpm1, expm1)
    JAXOPS_LIBRARY_CASE(kLog, log)
    JAXOPS_LIBRARY_CASE(kLog1p, log1p)
    JAXOPS_LIBRARY_CASE(kSin, sin)
    JAXOPS_LIBRARY_CASE(kCos, cos)
    JAXOPS_LIBRARY_CASE(kTanh, tanh)
    JAXOPS_LIBRARY_CASE(kErf, erf)
    JAXOPS_LIBRARY_CASE(kErfc, erfc)
    JAXOPS_LIBRARY_CASE(kCbrt, cbrt)
    JAXOPS_LIBRARY_CASE(kPow, pow)
    JAXOPS_LIBRARY_CASE(kAtan2, atan2)
    JAXOPS_CASE(kMultiplyComplex,
                [](V a, V b, V c, V d) { return Complex<V>{a, b} * Complex<V>{c, d}; })
    JAXOPS_CASE(kDivideComplex, [](V a, V b, V c, V d) { return divide_complex(a, b, c, d); })
    JAXOPS_CASE(kAbsComplex, [](V re, V im) { return abs_complex(re, im); })
    JAXOPS_CASE(kExpComplex, [](V re, V im) { return exp_complex(re, im); })
    JAXOPS_CASE(kToReal, [](V x) { return converted<V>((I)x); })
    JAXOPS_CASE(kToInteger, [](V x) { return (V)NumberFormat<IntegerOf<T>, T>::narrow(x); })
    JAXOPS_CASE(kAddInteger, [](V a, V b) { return (V)((U)a + (U)b); })
    JAXOPS_CASE(kSubtractInteger, [](V a, V b) { return (V)((U)a - (U)b); })
    JAXOPS_CASE(kMultiplyInteger, [](V a, V b) { return (V)((U)a * (U)b); })
    JAXOPS_CASE(kDivideInteger, [](V a, V b) { return (V)quotient((I)a, (I)b); })
    JAXOPS_CASE(kRemainderInteger,
                [](V a, V b) { return (V)((U)a - (U)quotient((I)a, (I)b) * (U)b); })
    JAXOPS_CASE(kAndInteger, [](V a, V b) { return (V)((I)a & (I)b); })
    JAXOPS_CASE(kOrInteger, [](V a, V b) { return (V)((I)a | (I)b); })
    JAXOPS_CASE(kXorInteger, [](V a, V b) { return (V)((I)a ^ (I)b); })
    JAXOPS_CASE(kLessInteger, [](V a, V b) { return truth<V>((I)a < (I)b); })
    JAXOPS_CASE(kEqualInteger, [](V a, V b) { return truth<V>((I)a == (I)b); })
    case Opcode::kSelectInteger:
      return arithmetic_micro_op<T>(Opcode::kSelect);
    case Opcode::kIndex:
    case Opcode::kConstantInteger:
    case Opcode::kLoadInteger:
    case Opcode::kStoreInteger:
    case Opcode::kConstant:
    case Opcode::kLoad:
    case Opcode::kLoadComplex:
    case Opcode::kGather:
    case Opcode::kGatherComplex:
    case Opcode::kStore:
    case Opcode::kStoreComplex:
      break;
  }
  return nullptr;
#undef JAXOPS_LIBRARY_CASE
#undef JAXOPS_CASE
}

template MicroOp<float>::Run copy_micro_op<float>();
template MicroOp<double>::Run copy_micro_op<double>();
template MicroOp<float>::Run arithmetic_micro_op<float>(Opcode);
template MicroOp<double>::Run arithmetic_micro_op<double>(Opcode);

}  // namespace jaxops::JAXOPS_ISA
