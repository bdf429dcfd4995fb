#include "ffi/checks.h"
#include "ffi/targets.h"

namespace jaxops {
namespace {

ArrayType type_of(const Array& array) {
  static constexpr std::pair<ffi::DataType, Scalar> kScalars[] = {
      {ffi::F32, Scalar::kFloat32},  {ffi::C64, Scalar::kFloat32}, {ffi::F64, Scalar::kFloat64},
      {ffi::C128, Scalar::kFloat64}, {ffi::F16, Scalar::kFloat16}, {ffi::BF16, Scalar::kBfloat16},
      {ffi::PRED, Scalar::kBool},    {ffi::S8, Scalar::kInt8},     {ffi::U8, Scalar::kUint8},
      {ffi::S16, Scalar::kInt16},    {ffi::U16, Scalar::kUint16},  {ffi::S32, Scalar::kInt32},
      {ffi::U32, Scalar::kUint32},   {ffi::S64, Scalar::kInt64}};
  const int width = array.type == ffi::C64 || array.type == ffi::C128 ? 2 : 1;
  for (const auto& [type, scalar] : kScalars) {
    if (type == array.type) return {scalar, width * product(array.shape)};
  }
  throw std::invalid_argument(concat("cannot take an array of ", array.type));
}

Problem read_fused(const Call& call) {
  std::vector<ArrayType> types;
  for (const Array& operand : call.operands) types.push_back(type_of(operand));
  for (const Array& result : call.results) types.push_back(type_of(result));
  return Fused{read_program(call.attributes.integers("program"), types, call.operands.size()),
               call.pointers(), call.attributes.flag("keeps_subnormals")};
}

}  // namespace

const Target kFused{"fused", "fused kernel", kAnyCount, kAnyCount, read_fused, true, true};

}  // namespace jaxops
