#include "common/fourier/fft.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "common/base/errors.h"
#include "common/fourier/chain.h"
#include "common/math/radices.h"

namespace jaxops {
namespace {

constexpr size_t kMaxCufftRank = 3;

// Beyond this, cuFFT on strided columns is slower than packing them into rows first.
constexpr int64_t kMaxCufftColumnLength = 1024;

// On the CPU, a vector's worth of longer lines overflows L2, and fewer lines do not fill a vector.
constexpr int64_t kMaxCachedLength = 8192, kMinVectorLines = 4;
constexpr int64_t kMinSplitLength = 4096, kMinSplitSide = 16;

// One transformed axis of the whole problem.
struct Target {
  int64_t axis, length;
  bool half;
};

// The axes of one pass, outermost first.
struct Group {
  FftEngine engine;
  std::vector<Target> targets;
};

// The half-spectrum axis first, then the others from the innermost outwards.
std::vector<Target> targets_of(const Fft& fft) {
  std::vector<Target> targets;
  for (size_t i = 0; i < fft.axes.size(); ++i) {
    const bool half = (fft.kind == FftKind::kRealToHalf || fft.kind == FftKind::kHalfToReal) &&
                      i + 1 == fft.axes.size();
    targets.push_back({fft.axes[i], fft.lengths[i], half});
  }
  std::sort(targets.begin(), targets.end(), [](const Target& a, const Target& b) {
    return a.half != b.half ? a.half : a.axis > b.axis;
  });
  return targets;
}

int64_t core_length_of(int64_t length, bool is_real) {
  return is_real && length % 2 == 0 ? length / 2 : length;
}

bool fits_shared_memory(const Fft& fft, const Target& target, const Device& device) {
  const bool contiguous = row_major_strides(fft.in_shape)[target.axis] == 1 &&
                          row_major_strides(fft.out_shape)[target.axis] == 1;
  return has_radices(target.length) && (contiguous || target.length <= kMaxStridedLength) &&
         device.holds_line(core_length_of(target.length, target.half), fft.real_size());
}

// The divisor nearest below the square root, or 0 if there is none worth a pass.
int64_t split_rows(int64_t length) {
  for (auto rows = static_cast<int64_t>(std::sqrt(length)); rows >= kMinSplitSide; --rows) {
    if (length % rows == 0) return rows;
  }
  return 0;
}

bool can_split(const Fft& fft, const Target& target) {
  return !target.half && !(fft.real_output && fft.kind == FftKind::kComplex) &&
         target.length >= kMinSplitLength && fft.in_shape[target.axis] >= target.length &&
         fft.out_shape[target.axis] == target.length && split_rows(target.length) > 0;
}

FftEngine cuda_engine(const Fft& fft, const Target& target, const Device& device) {
  if (fits_shared_memory(fft, target, device)) return FftEngine::kLines;
  if (!can_split(fft, target) || !has_radices(target.length)) return FftEngine::kCufft;
  const int64_t columns = target.length / split_rows(target.length);
  // The first half's transposed stores coalesce only across lines that lie side by side.
  const bool splits = row_major_strides(fft.out_shape)[target.axis] >= kMinVectorLines &&
                      columns <= kMaxStridedLength && device.holds_line(columns, fft.real_size());
  return splits ? FftEngine::kSplit : FftEngine::kCufft;
}

// Gives each axis a pass of its own, but for cuFFT's, which are gathered.
std::vector<Group> group_axes(const Fft& fft,
                              const std::function<FftEngine(const Target&)>& engine_of) {
  std::vector<Group> groups;
  size_t open = SIZE_MAX;
  for (const Target& target : targets_of(fft)) {
    const FftEngine engine = target.length == 1 ? FftEngine::kLines : engine_of(target);
    if (engine != FftEngine::kCufft) {
      groups.push_back({engine, {target}});
    } else if (open != SIZE_MAX && groups[open].targets.size() < kMaxCufftRank) {
      groups[open].targets.insert(groups[open].targets.begin(), target);
    } else {
      open = groups.size();
      groups.push_back({FftEngine::kCufft, {target}});
    }
  }
  // On the way back to real values the axes go inwards, so that the last two can be chained.
  if (fft.kind == FftKind::kHalfToReal) std::reverse(groups.begin() + 1, groups.end());
  // A split needs no buffer of its own if it is the pass that leaves the input.
  std::stable_partition(groups.begin() + (fft.kind != FftKind::kComplex), groups.end(),
                        [](const Group& group) { return group.engine == FftEngine::kSplit; });
  if (fft.kind == FftKind::kHalfToReal)
    std::rotate(groups.begin(), groups.begin() + 1, groups.end());
  return groups;
}

// Whether cuFFT can address one side of `pass` as it lies: dense lines one after another, or, for
// a single complex axis, dense columns side by side.
bool cufft_can_address(const FftPass& pass, bool input) {
  if (pass.batch.size() > 1) return false;
  const bool is_real = input ? pass.real_input : pass.real_output;
  if (is_real && pass.kind == FftKind::kComplex) return false;
  const int64_t distance =
      pass.batch.empty() ? 0 : (input ? pass.batch[0].in_stride : pass.batch[0].out_stride);
  const bool columns = distance == 1 && pass.axes.size() == 1 && pass.kind == FftKind::kComplex &&
                       pass.axes[0].length <= kMaxCufftColumnLength;
  int64_t dense = columns ? pass.lines() : 1;
  for (size_t i = pass.axes.size(); i-- > 0;) {
    const FftAxis& axis = pass.axes[i];
    const int64_t points = input ? pass.in_points(i) : pass.out_points(i);
    if ((input ? axis.in_extent : axis.out_extent) != points) return false;
    if (points > 1 && (input ? axis.in_stride : axis.out_stride) != dense) return false;
    dense *= points;
  }
  return pass.batch.empty() || columns || distance == dense;
}

// Decides which cuFFT passes pack and unpack, and gives the scale to a pass that takes it free.
void place_hooks(FftPlan& plan, const Fft& fft) {
  for (FftPass& pass : plan.passes) {
    if (pass.engine == FftEngine::kSplit) pass.pack = pass.source == pass.target;
    if (pass.engine != FftEngine::kCufft) continue;
    // cuFFT's half-to-real transform destroys its input and trusts it to be Hermitian.
    pass.pack = pass.kind == FftKind::kHalfToReal || !cufft_can_address(pass, true);
    pass.unpack = !cufft_can_address(pass, false) ||
                  (pass.kind == FftKind::kRealToHalf && (fft.inverse || pass.interior_weight != 1));
  }
  const auto free = std::find_if(plan.passes.rbegin(), plan.passes.rend(), [](const FftPass& pass) {
    return pass.engine != FftEngine::kCufft || pass.pack || pass.unpack;
  });
  // Failing that, cuFFT's result is scaled in place.
  (free != plan.passes.rend() ? *free : plan.passes.back()).scale = fft.scale;
}

FftPlan plan_groups(const Fft& fft, const std::vector<Group>& groups) {
  // What is worth reading along each axis; a pass replaces its axes' with what it writes.
  Shape extents = fft.in_shape;
  for (const Target& target : targets_of(fft)) {
    const bool half_input = target.half && fft.kind == FftKind::kHalfToReal;
    extents[target.axis] =
        smaller(extents[target.axis], half_input ? target.length / 2 + 1 : target.length);
  }

  // Intermediate results stay in the output if they fit there, and so need no temporary.
  Shape intermediate(extents.size(), 0), running = extents;
  for (size_t i = 0; i + 1 < groups.size(); ++i) {
    for (const Target& target : groups[i].targets)
      running[target.axis] = fft.out_shape[target.axis];
    std::transform(running.begin(), running.end(), intermediate.begin(), intermediate.begin(),
                   larger);
  }
  const bool all_real = fft.kind == FftKind::kRealToReal;
  const bool fits =
      (all_real || !fft.real_output) && std::equal(intermediate.begin(), intermediate.end(),
                                                   fft.out_shape.begin(), std::less_equal<>());
  const FftBuffer between = fits ? FftBuffer::kOutput : FftBuffer::kTemporary;
  const Shape between_strides = row_major_strides(fits ? fft.out_shape : intermediate);

  FftPlan plan;
  plan.temporary_elements = fits ? 0 : ceil_div(product(intermediate), all_real ? 2 : 1);
  for (const Group& group : groups) {
    const bool first = &group == &groups.front(), last = &group == &groups.back();
    const bool half = group.targets.back().half;
    const Shape in_strides = first ? row_major_strides(fft.in_shape) : between_strides;
    const Shape out_strides = last ? row_major_strides(fft.out_shape) : between_strides;
    FftPass pass{group.engine,
                 half || all_real ? fft.kind : FftKind::kComplex,
                 {},
                 {},
                 first ? FftBuffer::kInput : between,
                 last ? FftBuffer::kOutput : between,
                 all_real || (first && fft.real_input),
                 all_real || (last && fft.real_output),
                 1.0,
                 half ? fft.interior_weight : 1.0};
    Shape batch_extents = extents;
    for (const auto& [axis, length, is_half] : group.targets) {
      pass.axes.push_back(
          {length, extents[axis], fft.out_shape[axis], in_strides[axis], out_strides[axis]});
      extents[axis] = fft.out_shape[axis];
      batch_extents[axis] = 1;
    }
    for (size_t axis = extents.size(); axis-- > 0;) {
      add_outer_loop(pass.batch, {batch_extents[axis], in_strides[axis], out_strides[axis]});
    }
    plan.passes.push_back(std::move(pass));
  }
  place_hooks(plan, fft);
  return plan;
}

}  // namespace

int64_t Fft::leading_batch() const {
  const int64_t first = *std::min_element(axes.begin(), axes.end());
  return product(Shape(in_shape.begin(), in_shape.begin() + first));
}

Fft Fft::slice(Range slices) const {
  const int64_t first = *std::min_element(axes.begin(), axes.end()), count = leading_batch();
  const int64_t input_bytes = product(in_shape) * real_size() * (real_input ? 1 : 2);
  Fft part = *this;
  part.input = static_cast<const char*>(input) + slices.begin * (input_bytes / count);
  part.output = static_cast<char*>(output) + slices.begin * (output_bytes() / count);
  for (int64_t axis = 0; axis < first; ++axis) {
    part.in_shape[axis] = part.out_shape[axis] = axis == 0 ? slices.end - slices.begin : 1;
  }
  return part;
}

const void* Fft::source_of(const FftPass& pass, void* temporary) const {
  if (pass.source == FftBuffer::kInput) return input;
  return pass.source == FftBuffer::kOutput ? output : temporary;
}

void* Fft::target_of(const FftPass& pass, void* temporary) const {
  return pass.target == FftBuffer::kOutput ? output : temporary;
}

int64_t FftPass::inner_lines() const {
  int64_t count = 1;
  for (const Loop& loop : batch) count *= loop.out_stride < axes[0].out_stride ? loop.size : 1;
  return count;
}

int64_t FftPass::core_length() const {
  return core_length_of(axes[0].length, kind != FftKind::kComplex);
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
  for (size_t i = 0; i < axes.size(); ++i) elements *= smaller(in_points(i), out_points(i));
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
               std::max<int>(pass.pack + pass.unpack, pass.scale != 1);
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
    text += concat(" x", pass.lines(), pass.unpack ? ", unpack" : "",
                   pass.scale != 1 ? ", scaled" : "", pass.chain ? ", on through L2" : "");
  }
  return text;
}

FftPlan plan_fft(const Fft& fft, const Device& device) {
  if (fft.kind == FftKind::kRealToReal) {
    return plan_groups(fft, group_axes(fft, [](const Target&) { return FftEngine::kLines; }));
  }
  if (!device.is_cuda) {
    const auto few_lines = [&](const Target& target) {
      return product(fft.out_shape) < kMinVectorLines * target.length;
    };
    std::vector<Group> groups = group_axes(fft, [&](const Target& target) {
      const bool is_long = few_lines(target) || target.length > kMaxCachedLength;
      return is_long && can_split(fft, target) ? FftEngine::kSplit : FftEngine::kLines;
    });
    // In place, a split needs a temporary. Only for a few lines would their buffers be as large.
    for (size_t i = 1; i < groups.size(); ++i) {
      if (!few_lines(groups[i].targets[0])) groups[i].engine = FftEngine::kLines;
    }
    return plan_groups(fft, groups);
  }

  const FftPlan library =
      plan_groups(fft, group_axes(fft, [](const Target&) { return FftEngine::kCufft; }));
  FftPlan mixed = plan_groups(
      fft, group_axes(fft, [&](const Target& target) { return cuda_engine(fft, target, device); }));
  if (!fft.double_precision) chain_passes(mixed, device);
  const auto memory = [](const FftPlan& plan) {
    return plan.temporary_elements + plan.packed_elements();
  };
  const bool avoids_cufft =
      std::none_of(mixed.passes.begin(), mixed.passes.end(),
                   [](const FftPass& pass) { return pass.engine == FftEngine::kCufft; });
  // cuFFT wins a tie on its home ground: unscaled complex or 1-D transforms of dense rows.
  const FftPass& first = library.passes.front();
  const bool home_ground = first.axes.back().in_stride == 1 && !first.pack && !first.unpack &&
                           fft.scale == 1 &&
                           (fft.kind == FftKind::kComplex || fft.axes.size() == 1);
  const int saved = library.memory_passes() - mixed.memory_passes();
  const bool wins = saved > 0 || (saved == 0 && avoids_cufft && !home_ground);
  return wins && (avoids_cufft || memory(mixed) <= memory(library)) ? mixed : library;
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
  split.first.scale = 1;
  split.first.axes[0] = {rows, rows, rows, columns * axis.in_stride, between};
  split.first.batch.insert(split.first.batch.begin() + inner,
                           {columns, axis.in_stride, rows * between});
  split.second.real_input = false;
  split.second.axes[0] = {columns, columns, columns, rows * between, rows * axis.out_stride};
  split.second.batch.insert(split.second.batch.begin() + inner, {rows, between, axis.out_stride});
  return split;
}

}  // namespace jaxops
