// A custom call as its target sees it: arrays and attributes, whether XLA or Python supplies them.
#pragma once

#include <string>
#include <vector>

#include "common/base/errors.h"
#include "common/base/sizes.h"
#include "xla/ffi/api/ffi.h"

namespace jaxops {

namespace ffi = xla::ffi;

struct Array {
  char* data;
  Shape shape;
  ffi::DataType type;

  int64_t bytes() const { return product(shape) * static_cast<int64_t>(ffi::ByteWidth(type)); }
};

// The attributes of a call. Each getter throws if the attribute is missing or of another type.
class Attributes {
 public:
  virtual bool has(const char* name) const = 0;
  virtual bool flag(const char* name) const = 0;
  virtual int64_t integer(const char* name) const = 0;
  virtual double real(const char* name) const = 0;
  virtual Shape integers(const char* name) const = 0;
  virtual std::vector<double> reals(const char* name) const = 0;
  virtual std::vector<uint8_t> bytes(const char* name) const = 0;

 protected:
  ~Attributes() = default;
};

struct Call {
  std::vector<Array> operands, results;
  const Attributes& attributes;

  // Returns the addresses of the operands, followed by those of the results.
  std::vector<char*> pointers() const {
    std::vector<char*> pointers;
    for (const Array& operand : operands) pointers.push_back(operand.data);
    for (const Array& result : results) pointers.push_back(result.data);
    return pointers;
  }

  bool has_nothing_to_write() const {
    for (const Array& result : results) {
      if (product(result.shape) > 0) return false;
    }
    return true;
  }
};

}  // namespace jaxops
