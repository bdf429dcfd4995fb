// Checks of a call's arrays that several targets share.
#pragma once

#include "ffi/call.h"

namespace jaxops {

// Wraps a shape for an error message, so that it is formatted only if the message is needed.
struct Shown {
  const Shape& shape;

  friend std::ostream& operator<<(std::ostream& text, const Shown& shown) {
    text << "(";
    for (size_t i = 0; i < shown.shape.size(); ++i) text << (i ? ", " : "") << shown.shape[i];
    return text << ")";
  }
};

inline void require_shape(const char* what, const Array& array, const Shape& expected) {
  const Shape& shape = array.shape;
  require(shape == expected, what, " must have shape ", Shown{expected}, ", got ", Shown{shape});
}

inline void require_distinct_axes(const Shape& axes, size_t rank) {
  std::vector<bool> seen(rank);
  for (int64_t axis : axes) {
    require(axis >= 0 && axis < static_cast<int64_t>(rank) && !seen[axis],
            "axes must be distinct axes of a rank-", rank, " operand, got ", Shown{axes});
    seen[axis] = true;
  }
}

// Checks that two buffers have the same dtype, of whole bytes, and returns its size.
inline int64_t shared_element_size(const Array& from, const Array& to) {
  const ffi::DataType type = from.type;
  require(type == to.type, "buffers must have one dtype, got ", type, " and ", to.type);
  for (ffi::DataType packed :
       {ffi::S1, ffi::S2, ffi::S4, ffi::U1, ffi::U2, ffi::U4, ffi::F4E2M1FN}) {
    require(type != packed, "elements must be whole bytes, got ", type);
  }
  const auto size = static_cast<int64_t>(ffi::ByteWidth(type));
  require(size > 0, "elements must have a known size, got dtype number ", static_cast<int>(type));
  return size;
}

inline bool is_real(ffi::DataType type) { return type == ffi::F32 || type == ffi::F64; }

inline bool is_double(ffi::DataType type) {
  require(is_real(type) || type == ffi::C64 || type == ffi::C128,
          "buffers must be F32, F64, C64 or C128, got ", type);
  return type == ffi::F64 || type == ffi::C128;
}

// A shape read as a batch of matrices.
struct Matrices {
  Shape batch;
  int64_t rows, columns;
};

inline Matrices matrices_of(const Array& array) {
  const Shape& shape = array.shape;
  require(shape.size() >= 2, "matrices must have rank 2 or more, got shape ", Shown{shape});
  return {Shape(shape.begin(), shape.end() - 2), shape[shape.size() - 2], shape.back()};
}

}  // namespace jaxops
