#include "common/fourier/plan.h"

#include <algorithm>
#include <cmath>

#include "common/base/errors.h"

namespace jaxops {

const void* FftPass::source_in(const Fft& fft, void* temporary) const {
  if (source == FftBuffer::kInput) return fft.input;
  return source == FftBuffer::kOutput ? fft.output : temporary;
}

void* FftPass::target_in(const Fft& fft, void* temporary) const {
  return target == FftBuffer::kOutput ? fft.output : temporary;
}

int64_t FftPass::inner_lines() const {
  int64_t count = 1;
  for (const Loop& loop : batch) count *= loop.out_stride < axes[0].out_stride ? loop.size : 1;
  return count;
}

int64_t FftPass::core_length() const {
  return core_length_of(axes[0].length, kind != FftKind::kComplex);
}

bool FftPass::is_promoted() const {
  return engine == FftEngine::kCufft && kind != FftKind::kComplex && axes.back().length % 2 == 1 &&
         spans_batch;
}

int64_t FftPass::in_points(size_t axis) const {
  const bool half = kind == FftKind::kHalfToReal && axis + 1 == axes.size();
  return half ? axes[axis].length / 2 + 1 : axes[axis].length;
}

int64_t FftPass::out_points(size_t axis) const {
  const bool half = kind == FftKind::kRealToHalf && axis + 1 == axes.size();
  return half ? axes[axis].length / 2 + 1 : axes[axis].length;
}

int64_t FftPass::packed_elements() const {
  if (!pack && !unpack) return 0;
  int64_t elements = lines();
  for (size_t i = 0; i < axes.size(); ++i)
    elements *= is_promoted() ? axes[i].length : smaller(in_points(i), out_points(i));
  return elements;
}

int64_t FftPlan::packed_elements() const {
  int64_t elements = 0;
  for (const FftPass& pass : passes) elements = larger(elements, pass.packed_elements());
  return elements;
}

int FftPlan::memory_passes() const {
  int count = 0;
  for (const FftPass& pass : passes) {
    if (pass.engine == FftEngine::kCufft) {
      count += static_cast<int>(pass.axes.size()) +
               std::max<int>(pass.pack + pass.unpack, pass.is_scaled());
    } else if (!pass.chain) {
      count += pass.engine == FftEngine::kSplit ? 2 : 1;
    }
  }
  return count;
}

std::string FftPlan::describe() const {
  static const char* const kKinds[] = {"complex", "real-to-half", "half-to-real", "real"};
  static const char* const kEngines[] = {"lines", "split", "cufft"};
  static const char* const kBuffers[] = {"input", "output", "temporary"};
  std::string text = concat("passes over memory: ", memory_passes(),
                            "; temporary elements: ", temporary_elements + packed_elements());
  for (const FftPass& pass : passes) {
    text +=
        concat("\n", kBuffers[static_cast<int>(pass.source)], " -> ",
               kBuffers[static_cast<int>(pass.target)], ": ", pass.pack ? "pack, " : "",
               kEngines[static_cast<int>(pass.engine)], " ", kKinds[static_cast<int>(pass.kind)]);
    for (const FftAxis& axis : pass.axes) text += concat(" ", axis.length, "@", axis.in_stride);
    text += concat(" x", pass.lines(), pass.is_promoted() ? " as complex" : "",
                   pass.unpack ? ", unpack" : "", pass.is_scaled() ? ", scaled" : "",
                   pass.chain ? ", on through L2" : "");
  }
  return text;
}

int64_t split_rows(int64_t length) {
  constexpr int64_t kMinSplitSide = 16;  // A shorter side would be less than one full butterfly.
  for (auto rows = static_cast<int64_t>(std::sqrt(length)); rows >= kMinSplitSide; --rows) {
    if (length % rows == 0) return rows;
  }
  return 0;
}

SplitPass split_pass(const FftPass& pass) {
  const FftAxis& axis = pass.axes[0];
  const int64_t rows = split_rows(axis.length), columns = axis.length / rows;
  const auto is_inner = [&](const Loop& loop) { return loop.out_stride < axis.out_stride; };
  const auto inner =
      static_cast<size_t>(std::count_if(pass.batch.begin(), pass.batch.end(), is_inner));
  const int64_t inner_lines = pass.inner_lines();

  SplitPass split{pass, pass, rows, columns, inner_lines};
  int64_t dense = 1;
  for (size_t i = 0; i < pass.batch.size(); ++i) {
    const int64_t between =
        pass.pack ? dense * (i < inner ? 1 : axis.length) : pass.batch[i].out_stride;
    split.first.batch[i].out_stride = split.second.batch[i].in_stride = between;
    dense *= pass.batch[i].size;
  }
  const int64_t between = pass.pack ? inner_lines : axis.out_stride;
  split.first.store_weights = {};
  split.first.axes[0] = {rows, rows, rows, columns * axis.in_stride, between};
  split.first.batch.insert(split.first.batch.begin() + inner,
                           {columns, axis.in_stride, rows * between});
  split.second.real_input = false;
  split.second.axes[0] = {columns, columns, columns, rows * between, rows * axis.out_stride};
  split.second.batch.insert(split.second.batch.begin() + inner, {rows, between, axis.out_stride});
  return split;
}

}  // namespace jaxops
