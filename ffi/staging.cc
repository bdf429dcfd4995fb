#include "ffi/staging.h"

#include <utility>

#include "common/base/coverage.h"

namespace jaxops {
namespace {

// Kernels need arrays aligned to this, which is the widest access that a kernel or a library makes.
constexpr int64_t kArrayAlignment = 16;

int64_t address_of(const char* data) { return reinterpret_cast<intptr_t>(data); }

bool is_misaligned(const Array& array) {
  return address_of(array.data) % kArrayAlignment != 0 && array.bytes() > 0;
}

bool overlap(const Array& a, const Array& b) {
  const int64_t first = address_of(a.data), second = address_of(b.data);
  return larger(first, second) < smaller(first + a.bytes(), second + b.bytes());
}

}  // namespace

char* CallWorkspace::take(int64_t bytes) {
  const int64_t room = room_for(bytes);
  if (room == 0) return nullptr;
  char* start = next_;
  if (room <= left_) {
    next_ += room;
    left_ -= room;
  } else {
    start = backend_.allocate(room);
  }
  return start + (round_up(address_of(start), kWorkAlignment) - address_of(start));
}

void execute(Backend& backend, const Target& target, Call& call, const Array& spare) {
  if (call.has_nothing_to_write()) {
    target.read(call);  // Reading the call still checks it.
    return;
  }
  CallWorkspace workspace(backend, spare);
  std::vector<std::pair<char*, const Array*>> origins_of_results;
  const auto stage_operand = [&](Array& operand) {
    cover("staging: operand");
    const char* const origin = std::exchange(operand.data, workspace.take(operand.bytes()));
    backend.copy(operand.data, origin, operand.bytes());
  };
  const auto stage_result = [&](Array& result) {
    cover("staging: result");
    origins_of_results.emplace_back(std::exchange(result.data, workspace.take(result.bytes())),
                                    &result);
  };

  for (Array& operand : call.operands) {
    if (is_misaligned(operand)) stage_operand(operand);
  }
  for (Array& result : call.results) {
    if (is_misaligned(result)) stage_result(result);
    for (Array& operand : call.operands) {
      if (!overlap(operand, result) || (target.works_in_place && operand.data == result.data))
        continue;
      // Staging either array removes the overlap, so the smaller one is staged.
      operand.bytes() < result.bytes() ? stage_operand(operand) : stage_result(result);
    }
  }
  backend.run(target, call, workspace);
  for (const auto& [origin, result] : origins_of_results) {
    backend.copy(origin, result->data, result->bytes());
  }
}

}  // namespace jaxops
