#include "ffi/handler.h"

#include <new>

#include "ffi/backend.h"

namespace jaxops {
namespace {

// Each thread reuses these vectors between calls, since allocating them would take much of a small
// call's time.
thread_local std::vector<Array> last_operands, last_results;

void describe(const ffi::AnyBuffer& buffer, Array& array) {
  const auto dimensions = buffer.dimensions();
  array.data = static_cast<char*>(buffer.untyped_data());
  array.shape.assign(dimensions.begin(), dimensions.end());
  array.type = buffer.element_type();
}

template <class T>
T value_of(ffi::ErrorOr<T> decoded, const char* what) {
  if (!decoded.has_value()) require(false, "cannot read ", what, ": ", decoded.error().message());
  return *decoded;
}

template <class T>
std::vector<T> vector_of(const ffi::Dictionary& attributes, const char* name) {
  const auto values = value_of(attributes.get<ffi::Span<const T>>(name), name);
  return {values.begin(), values.end()};
}

Handler bind_with_traits(const Target& target, std::initializer_list<ffi::Traits> traits) {
  return bind_any_call<ffi::ExecutionStage::kExecute>().To(
      [&target](ffi::RemainingArgs operands, ffi::RemainingRets results, ffi::Dictionary attributes,
                ffi::Context context) {
        return guarded(target, [&] {
          CallFrame frame(target, operands, results, attributes);
          execute_in(context, target, frame.call, frame.spare);
        });
      },
      traits);
}

}  // namespace

ffi::Error guarded(const Target& target, const std::function<void()>& body) {
  const auto error = [&](ffi::ErrorCode code, const char* cause) {
    return ffi::Error(code, concat("jaxops ", target.label, ": ", cause));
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

CallFrame::CallFrame(const Target& target, ffi::RemainingArgs operands, ffi::RemainingRets results,
                     ffi::Dictionary attributes)
    : attributes_(attributes) {
  const bool has_spare = results.size() > target.results;
  require(target.takes(operands.size(), results.size() - has_spare), "needs ", target.operands,
          " operands and ", target.results, " results, got ", operands.size(), " and ",
          results.size());
  call.operands.swap(last_operands), call.results.swap(last_results);
  call.operands.resize(operands.size()), call.results.resize(results.size() - has_spare);
  for (size_t i = 0; i < operands.size(); ++i) {
    describe(value_of(operands.get<ffi::AnyBuffer>(i), "an operand"), call.operands[i]);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    describe(*value_of(results.get<ffi::AnyBuffer>(i), "a result"),
             i < target.results ? call.results[i] : spare);
  }
  require(spare.type == ffi::U8, "the spare result must be U8, got ", spare.type);
}

CallFrame::~CallFrame() { call.operands.swap(last_operands), call.results.swap(last_results); }

bool CallFrame::flag(const char* name) const { return value_of(attributes_.get<bool>(name), name); }

int64_t CallFrame::integer(const char* name) const {
  return value_of(attributes_.get<int64_t>(name), name);
}

double CallFrame::real(const char* name) const {
  return value_of(attributes_.get<double>(name), name);
}

Shape CallFrame::integers(const char* name) const { return vector_of<int64_t>(attributes_, name); }

std::vector<double> CallFrame::reals(const char* name) const {
  return vector_of<double>(attributes_, name);
}

std::vector<uint8_t> CallFrame::bytes(const char* name) const {
  return vector_of<uint8_t>(attributes_, name);
}

Handler bind_execute(const Target& target) { return bind_with_traits(target, {}); }

Handler bind_capturable_execute(const Target& target) {
  return bind_with_traits(target, {ffi::Traits::kCmdBufferCompatible});
}

}  // namespace jaxops
