#include "common/fft.h"

#include <algorithm>
#include <functional>

#include "common/errors.h"
#include "common/radices.h"

namespace jaxops {
namespace {

constexpr size_t kMaxCufftRank = 3;

// The shared-memory kernel holds whole lines, and a strided axis needs several side by side.
constexpr int64_t kMaxStridedLength = 4096;
constexpr int64_t kMaxContiguousLineBytes = 64 << 10;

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
    const bool half = fft.kind != FftKind::kComplex && i + 1 == fft.axes.size();
    targets.push_back({fft.axes[i], fft.lengths[i], half});
  }
  std::sort(targets.begin(), targets.end(), [](const Target& a, const Target& b) {
    return a.half != b.half ? a.half : a.axis > b.axis;
  });
  return targets;
}

bool fits_shared_memory(const Fft& fft, const Target& target) {
  if (!has_radices(target.length)) return false;
  if (target.length <= kMaxStridedLength) return true;
  const bool contiguous = row_major_strides(fft.in_shape)[target.axis] == 1 &&
                          row_major_strides(fft.out_shape)[target.axis] == 1;
  const int64_t reals = target.half && target.length % 2 == 0 ? target.length : 2 * target.length;
  return contiguous && reals * fft.real_size() <= kMaxContiguousLineBytes;
}

// Gives each axis that `use_lines` accepts a pass of its own, and gathers the others for cuFFT.
std::vector<Group> group_axes(const Fft& fft, const std::function<bool(const Target&)>& use_lines) {
  std::vector<Group> groups;
  size_t open = SIZE_MAX;
  for (const Target& target : targets_of(fft)) {
    if (target.length == 1 || use_lines(target)) {
      groups.push_back({FftEngine::kLines, {target}});
    } else if (open != SIZE_MAX && groups[open].targets.size() < kMaxCufftRank) {
      groups[open].targets.insert(groups[open].targets.begin(), target);
    } else {
      open = groups.size();
      groups.push_back({FftEngine::kCufft, {target}});
    }
  }
  if (fft.kind == FftKind::kHalfToReal) std::rotate(groups.begin(), groups.begin() + 1, groups.end());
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
  const bool columns = distance == 1 && pass.axes.size() == 1 && pass.kind == FftKind::kComplex;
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
    if (pass.engine != FftEngine::kCufft) continue;
    // cuFFT's half-to-real transform destroys its input and trusts it to be Hermitian.
    pass.pack = pass.kind == FftKind::kHalfToReal || !cufft_can_address(pass, true);
    pass.unpack = !cufft_can_address(pass, false) ||
                  (pass.kind == FftKind::kRealToHalf && (fft.inverse || pass.interior_weight != 1));
  }
  const auto free = std::find_if(plan.passes.rbegin(), plan.passes.rend(), [](const FftPass& pass) {
    return pass.engine == FftEngine::kLines || pass.pack || pass.unpack;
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
    for (const Target& target : groups[i].targets) running[target.axis] = fft.out_shape[target.axis];
    std::transform(running.begin(), running.end(), intermediate.begin(), intermediate.begin(), larger);
  }
  const bool fits = !fft.real_output && std::equal(intermediate.begin(), intermediate.end(),
                                                   fft.out_shape.begin(), std::less_equal<>());
  const FftBuffer between = fits ? FftBuffer::kOutput : FftBuffer::kTemporary;
  const Shape between_strides = row_major_strides(fits ? fft.out_shape : intermediate);

  FftPlan plan;
  plan.temporary_elements = fits ? 0 : product(intermediate);
  for (const Group& group : groups) {
    const bool first = &group == &groups.front(), last = &group == &groups.back();
    const bool half = group.targets.back().half;
    const Shape in_strides = first ? row_major_strides(fft.in_shape) : between_strides;
    const Shape out_strides = last ? row_major_strides(fft.out_shape) : between_strides;
    FftPass pass{group.engine,
                 half ? fft.kind : FftKind::kComplex,
                 {},
                 {},
                 first ? FftBuffer::kInput : between,
                 last ? FftBuffer::kOutput : between,
                 first && fft.real_input,
                 last && fft.real_output,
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
    const bool scales_alone =
        pass.engine == FftEngine::kCufft && pass.scale != 1 && !pass.pack && !pass.unpack;
    count += static_cast<int>(pass.axes.size()) + pass.pack + pass.unpack + scales_alone;
  }
  return count;
}

std::string FftPlan::describe() const {
  static const char* const kKinds[] = {"complex", "real-to-half", "half-to-real"};
  static const char* const kBuffers[] = {"input", "output", "temporary"};
  std::string text = concat("passes over memory: ", memory_passes(),
                            "; temporary elements: ", temporary_elements + packed_elements());
  for (const FftPass& pass : passes) {
    text += concat("\n", kBuffers[static_cast<int>(pass.source)], " -> ",
                   kBuffers[static_cast<int>(pass.target)], ": ", pass.pack ? "pack, " : "",
                   pass.engine == FftEngine::kCufft ? "cufft " : "lines ",
                   kKinds[static_cast<int>(pass.kind)]);
    for (const FftAxis& axis : pass.axes) text += concat(" ", axis.length, "@", axis.in_stride);
    text += concat(" x", pass.lines(), pass.unpack ? ", unpack" : "",
                   pass.scale != 1 ? ", scaled" : "");
  }
  return text;
}

FftPlan plan_fft(const Fft& fft, Device device) {
  if (device == Device::kCpu) {
    return plan_groups(fft, group_axes(fft, [](const Target&) { return true; }));
  }
  const FftPlan library = plan_groups(fft, group_axes(fft, [](const Target&) { return false; }));
  const FftPlan mixed = plan_groups(
      fft, group_axes(fft, [&](const Target& target) { return fits_shared_memory(fft, target); }));
  const auto cost = [](const FftPlan& plan) {
    return std::pair(plan.memory_passes(), plan.temporary_elements + plan.packed_elements());
  };
  if (const char* v = getenv("K_ROUTE")) { if (*v == '1') return mixed; if (*v == '2') return library; }
  return cost(mixed) < cost(library) ? mixed : library;
}

}  // namespace jaxops
