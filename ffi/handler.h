// What all handlers share: reading buffers, and turning exceptions into FFI errors.
#pragma once

#include <map>
#include <new>
#include <string>

#include "common/base/errors.h"
#include "ffi/backend.h"

namespace jaxops {

using Input = ffi::AnyBuffer;
using Output = ffi::Result<ffi::AnyBuffer>;
using Integers = ffi::Span<const int64_t>;

// Handlers by custom-call target. Targets and attributes are stored in exported functions: add to
// them, but never rename, remove or reinterpret one.
using Handlers = std::map<std::string, XLA_FFI_Handler*>;
void add_band_part_handlers(Handlers& handlers);
void add_transpose_handlers(Handlers& handlers);
void add_order_switch_handlers(Handlers& handlers);
void add_diagonal_handlers(Handlers& handlers);
void add_fft_handlers(Handlers& handlers);
void add_dct_handlers(Handlers& handlers);
void add_convolve_handlers(Handlers& handlers);

inline auto bind() { return ffi::Ffi::Bind().Ctx<ffi::Context>(); }

// Marks a handler that only enqueues kernels, so that XLA may capture it into a CUDA graph. Those
// that make plans, upload tables or take work space must not have it.
constexpr auto kCapturable = ffi::Traits::kCmdBufferCompatible;

template <class Body>
ffi::Error guarded(const char* operation, Body&& body) {
  const auto error = [&](ffi::ErrorCode code, const char* cause) {
    return ffi::Error(code, concat("jaxops ", operation, ": ", cause));
  };
  try {
    body();
    return ffi::Error::Success();
  } catch (const std::invalid_argument& failure) {
    return error(ffi::ErrorCode::kInvalidArgument, failure.what());
  } catch (const OutOfMemory& failure) {
    return error(ffi::ErrorCode::kResourceExhausted, failure.what());
  } catch (const std::bad_alloc&) {
    return error(ffi::ErrorCode::kResourceExhausted, "out of host memory");
  } catch (const std::exception& failure) {
    return error(ffi::ErrorCode::kInternal, failure.what());
  } catch (...) {
    return error(ffi::ErrorCode::kUnknown, "unknown C++ exception");
  }
}

inline Shape to_shape(Integers values) { return Shape(values.begin(), values.end()); }
inline Shape shape_of(const Input& buffer) { return to_shape(buffer.dimensions()); }
inline char* data_of(const Input& buffer) { return static_cast<char*>(buffer.untyped_data()); }

// Prints a shape, and only if the message is needed.
struct Shown {
  const Shape& shape;

  friend std::ostream& operator<<(std::ostream& text, const Shown& shown) {
    text << "(";
    for (size_t i = 0; i < shown.shape.size(); ++i) text << (i ? ", " : "") << shown.shape[i];
    return text << ")";
  }
};

inline void require_shape(const char* what, const Input& buffer, const Shape& expected) {
  const Shape shape = shape_of(buffer);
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

// The bytes per element of two buffers between which data moves.
inline int64_t shared_element_size(const Input& from, const Input& to) {
  const ffi::DataType type = from.element_type();
  require(type == to.element_type(), "buffers must have one dtype, got ", type, " and ",
          to.element_type());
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

inline Matrices matrices_of(const Input& buffer) {
  const Shape shape = shape_of(buffer);
  require(shape.size() >= 2, "matrices must have rank 2 or more, got shape ", Shown{shape});
  return {Shape(shape.begin(), shape.end() - 2), shape[shape.size() - 2], shape.back()};
}

}  // namespace jaxops
