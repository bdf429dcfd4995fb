// The Python bindings that both modules share: their handlers, and calls that Python describes
// without XLA.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <map>
#include <tuple>
#include <utility>

#include "common/base/coverage.h"
#include "ffi/handler.h"

namespace jaxops {

namespace nb = nanobind;

inline std::string name_of(const Target& target) { return concat("jaxops_", target.name); }

// A call that Python describes by its target's name, an (address, shape, NumPy dtype) for each
// array, and a dict of attributes.
class PythonCall final : public Attributes {
 public:
  using Arrays = std::vector<std::tuple<intptr_t, Shape, nb::object>>;

  PythonCall(const std::string& name, const Arrays& operands, const Arrays& results,
             nb::dict attributes)
      : target(find_target(name)),
        call{arrays_of(operands), arrays_of(results), *this},
        attributes_(std::move(attributes)) {
    require(target.takes(operands.size(), results.size()), "wrong number of arrays for ", name);
  }
  PythonCall(const PythonCall&) = delete;

  bool has(const char* name) const override { return attributes_.contains(name); }
  bool flag(const char* name) const override { return nb::cast<bool>(attributes_[name]); }
  int64_t integer(const char* name) const override { return nb::cast<int64_t>(attributes_[name]); }
  double real(const char* name) const override { return nb::cast<double>(attributes_[name]); }
  Shape integers(const char* name) const override { return nb::cast<Shape>(attributes_[name]); }
  std::vector<double> reals(const char* name) const override {
    return nb::cast<std::vector<double>>(attributes_[name]);
  }
  std::vector<uint8_t> bytes(const char* name) const override {
    return nb::cast<std::vector<uint8_t>>(attributes_[name]);
  }

  const Target& target;
  const Call call;

 private:
  static const Target& find_target(const std::string& name) {
    for (const Target* target : kTargets) {
      if (name_of(*target) == name) return *target;
    }
    throw std::invalid_argument(concat("there is no target ", name));
  }

  // Returns XLA's type for a NumPy dtype. A dtype that is not listed is only ever moved, so an
  // unsigned integer of its size stands for it.
  static ffi::DataType type_of(const nb::object& dtype) {
    static const std::map<std::string, ffi::DataType> kByName{
        {"int8", ffi::S8},       {"int16", ffi::S16},      {"bool", ffi::PRED},
        {"int32", ffi::S32},     {"int64", ffi::S64},      {"float16", ffi::F16},
        {"bfloat16", ffi::BF16}, {"float32", ffi::F32},    {"float64", ffi::F64},
        {"complex64", ffi::C64}, {"complex128", ffi::C128}};
    static const std::map<int, ffi::DataType> kBySize{
        {1, ffi::U8}, {2, ffi::U16}, {4, ffi::U32}, {8, ffi::U64}};
    const auto named = kByName.find(nb::cast<std::string>(dtype.attr("name")));
    return named != kByName.end() ? named->second
                                  : kBySize.at(nb::cast<int>(dtype.attr("itemsize")));
  }

  static std::vector<Array> arrays_of(const Arrays& described) {
    std::vector<Array> arrays;
    for (const auto& [address, shape, dtype] : described) {
      arrays.push_back({reinterpret_cast<char*>(address), shape, type_of(dtype)});
    }
    return arrays;
  }

  nb::dict attributes_;
};

// Returns the entry points of one FFI stage, as a dict from target names to capsules.
template <Handler (*Bind)(const Target&), size_t... Indices>
nb::dict entry_points(std::index_sequence<Indices...>) {
  nb::dict capsules;
  ((capsules[name_of(*kTargets[Indices]).c_str()] =
        nb::capsule(reinterpret_cast<void*>(entry_point<Indices, Bind>))),
   ...);
  return capsules;
}

// Maps the name of each FFI stage to its entry points.
using Stages = std::map<std::string, nb::dict>;

template <Handler (*Bind)(const Target&)>
nb::dict entry_points() {
  return entry_points<Bind>(std::make_index_sequence<std::size(kTargets)>{});
}

// Returns, for each target name, what jax.ffi.register_ffi_target takes: an entry point for each
// stage.
inline nb::dict handlers(const Stages& before_execute) {
  nb::dict bundles;
  const auto add = [&](const Target& target, const char* suffix, const nb::dict& execute) {
    const std::string name = name_of(target);
    nb::dict bundle;
    for (const auto& [stage, entries] : before_execute)
      bundle[stage.c_str()] = entries[name.c_str()];
    bundle["execute"] = execute[name.c_str()];
    bundles[(name + suffix).c_str()] = bundle;
  };
  const nb::dict live = entry_points<bind_execute>(),
                 capturable = entry_points<bind_capturable_execute>();
  for (const Target* target : kTargets) {
    add(*target, "", live);
    if (target->is_capturable) add(*target, "_capturable", capturable);
  }
  return bundles;
}

inline void define_shared_functions(nb::module_& module) {
  module.attr("FFI_VERSION") = nb::make_tuple(XLA_FFI_API_MAJOR, XLA_FFI_API_MINOR);
  module.def("start_coverage", start_coverage);
  module.def("stop_coverage", stop_coverage);
}

}  // namespace jaxops
