// Chooses the passes of a transform: which engine takes each axis, in which order, and where the
// intermediate results lie.
#include <algorithm>
#include <functional>

#include "common/fourier/chain.h"
#include "common/fourier/plan.h"
#include "cpu/tuning.h"
#include "cuda/tuning.h"

namespace jaxops {
namespace {

constexpr size_t kMaxCufftRank = 3;

// One transformed axis of the whole problem.
struct Target {
  int64_t axis, length;
  bool half;
};

// The axes that one pass transforms, outermost first, and the engine that does it.
struct Group {
  FftEngine engine;
  std::vector<Target> targets;
};

// Returns the transformed axes: the half-spectrum axis first, and then the others from the
// innermost outwards.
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

bool has_batch(const Fft& fft) {
  Shape extents = fft.in_shape;
  for (const int64_t axis : fft.axes) extents[axis] = 1;
  return product(extents) > 1;
}

bool fits_shared_memory(const Fft& fft, const Target& target, const Device& device) {
  const bool contiguous = row_major_strides(fft.in_shape)[target.axis] == 1 &&
                          row_major_strides(fft.out_shape)[target.axis] == 1;
  return (contiguous || target.length <= cuda_tuning::kMaxStridedLength) &&
         device.holds_line(core_length_of(target.length, target.half), fft.real_size());
}

bool can_split(const Fft& fft, const Target& target) {
  return !target.half && !(fft.real_output && fft.kind == FftKind::kComplex) &&
         fft.in_shape[target.axis] >= target.length &&
         fft.out_shape[target.axis] == target.length && split_rows(target.length) > 0;
}

FftEngine cuda_engine(const Fft& fft, const Target& target, const Device& device) {
  if (fits_shared_memory(fft, target, device)) return FftEngine::kLines;
  if (target.length < cuda_tuning::kMinSplitLength || !can_split(fft, target) ||
      !has_radices(target.length))
    return FftEngine::kCufft;
  const int64_t columns = target.length / split_rows(target.length);
  // The transposed stores of a split's first half coalesce only across lines that lie side by side.
  const bool splits =
      row_major_strides(fft.out_shape)[target.axis] >= cuda_tuning::kMinSplitStride &&
      columns <= cuda_tuning::kMaxStridedLength && device.holds_line(columns, fft.real_size());
  return splits ? FftEngine::kSplit : FftEngine::kCufft;
}

// Groups the axes into passes, in the order in which they run. Each axis gets a pass of its own,
// except that those which go to cuFFT share passes.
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
  // A half-to-real transform takes its axes from the outermost inwards, so that the last two passes
  // can be chained.
  if (fft.kind == FftKind::kHalfToReal) std::reverse(groups.begin() + 1, groups.end());
  // Splits go first, because a split that reads the input array needs no buffer of its own.
  std::stable_partition(groups.begin() + (fft.kind != FftKind::kComplex), groups.end(),
                        [](const Group& group) { return group.engine == FftEngine::kSplit; });
  if (fft.kind == FftKind::kHalfToReal)
    std::rotate(groups.begin(), groups.begin() + 1, groups.end());
  return groups;
}

// Whether cuFFT can address the pass's input (or output) without packing. It takes dense lines one
// after another or, for a single complex axis, dense columns side by side.
bool cufft_can_address(const FftPass& pass, bool input) {
  if (pass.batch.size() > 1 || pass.is_promoted()) return false;
  const bool is_real = input ? pass.real_input : pass.real_output;
  if (is_real && pass.kind == FftKind::kComplex) return false;
  const int64_t distance =
      pass.batch.empty() ? 0 : (input ? pass.batch[0].in_stride : pass.batch[0].out_stride);
  const bool columns = distance == 1 && pass.axes.size() == 1 && pass.kind == FftKind::kComplex &&
                       pass.axes[0].length <= cuda_tuning::kMaxCufftColumnLength;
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

// Decides which passes pack and unpack, and gives the scale to a pass that can apply it at no extra
// cost.
void place_packing_and_scale(FftPlan& plan, const Fft& fft) {
  for (FftPass& pass : plan.passes) {
    if (pass.engine == FftEngine::kSplit) pass.pack = pass.source == pass.target;
    if (pass.engine != FftEngine::kCufft) continue;
    // cuFFT's half-to-real transform destroys its input and trusts it to be Hermitian.
    pass.pack = pass.kind == FftKind::kHalfToReal || !cufft_can_address(pass, true);
    pass.unpack = !cufft_can_address(pass, false) ||
                  (pass.kind == FftKind::kRealToHalf && (fft.inverse || fft.interior_weight != 1));
  }
  const auto free = std::find_if(plan.passes.rbegin(), plan.passes.rend(), [](const FftPass& pass) {
    return pass.engine != FftEngine::kCufft || pass.pack || pass.unpack;
  });
  // If no pass can apply the scale at no cost, cuFFT's result is scaled in place.
  FftPass& pass = free != plan.passes.rend() ? *free : plan.passes.back();
  const bool only_packs = pass.engine == FftEngine::kCufft && pass.pack && !pass.unpack;
  Weights& weights = only_packs ? pass.load_weights : pass.store_weights;
  weights = weights * fft.scale;
}

FftPlan plan_groups(const Fft& fft, const std::vector<Group>& groups) {
  // `extents` holds how many points are worth reading along each axis. Each pass replaces the
  // extents of its axes by those that it writes.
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
                 all_real || (last && fft.real_output)};
    if (half) {
      (fft.real_output ? pass.load_weights : pass.store_weights).interior = fft.interior_weight;
    }
    pass.spans_batch = has_batch(fft);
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
  place_packing_and_scale(plan, fft);
  return plan;
}

// Whether a pass has so few long columns that most workers would be idle unless it is split. The
// split's temporary is then no larger than the workers' buffers would have been.
bool splits_for_workers(const FftPass& pass, int64_t real_size, const CpuWorkers& workers) {
  using namespace cpu_tuning;
  const FftAxis& axis = pass.axes[0];
  if (pass.kind != FftKind::kComplex || pass.real_output || pass.has_contiguous_lines() ||
      axis.length < kMinSplitLength || axis.in_extent < axis.length ||
      axis.out_extent != axis.length) {
    return false;
  }
  const int64_t bytes = pass.lines() * axis.length * 2 * real_size;
  const int64_t available = workers_worth_waking(kCopiesPerTransform * bytes, workers.count);
  const int64_t busy = larger(pass.lines() / (workers.vector_bytes / real_size), 1);
  return kCostOfSplit * busy <= available && split_rows(axis.length) > 0;
}

FftPlan plan_for_cpu(const Fft& fft, const CpuWorkers& workers) {
  using namespace cpu_tuning;
  const auto few_lines = [&](const Target& target) {
    return product(fft.out_shape) < kMinVectorLines * target.length;
  };
  std::vector<Group> groups = group_axes(fft, [&](const Target& target) {
    const bool is_long =
        target.length > kMaxCachedLength || (few_lines(target) && target.length >= kMinSplitLength);
    return is_long && can_split(fft, target) ? FftEngine::kSplit : FftEngine::kLines;
  });
  // Only the first pass can split straight into the output; a later one needs a temporary as large
  // as the array. That is acceptable only for a few lines, whose unsplit buffers would be as large.
  for (size_t i = 1; i < groups.size(); ++i) {
    if (!few_lines(groups[i].targets[0])) groups[i].engine = FftEngine::kLines;
  }
  FftPlan plan = plan_groups(fft, groups);
  for (FftPass& pass : plan.passes) {
    pass.is_split_for_workers = splits_for_workers(pass, fft.real_size(), workers);
  }
  return plan;
}

// Whether the GPU's line kernel has an instantiation for exactly this pass's length.
bool has_fixed_kernel(const Fft& fft, const FftPass& pass) {
  const int64_t length = pass.core_length();
  return pass.engine == FftEngine::kLines && !fft.double_precision &&
         (length & (length - 1)) == 0 && length >= 1 << cuda_tuning::kMinFixedFftBits &&
         length <= 1 << cuda_tuning::kMaxFixedFftBits;
}

// Returns the GPU plan for a transform so small that kernel latency matters more than the passes
// over memory, or nothing if the usual choice applies.
std::optional<FftPlan> plan_for_latency(const Fft& fft, const FftPlan& library,
                                        const FftPlan& mixed) {
  using namespace cuda_tuning;
  const FftPass& dense = library.passes.front();
  const int64_t points = larger(product(fft.in_shape), product(fft.out_shape));
  const auto is_fixed = [&](const FftPass& pass) { return has_fixed_kernel(fft, pass); };
  if (library.passes.size() > 1 || !cufft_can_address(dense, true) ||
      !cufft_can_address(dense, false) ||
      std::all_of(mixed.passes.begin(), mixed.passes.end(), is_fixed)) {
    return std::nullopt;
  }
  if (fft.axes.size() > 1)
    return points <= kMaxLatencyBoundPoints ? std::optional(library) : std::nullopt;
  const Target target = targets_of(fft).front();
  const bool idles = target.length > kMinSplitLength && target.length <= kMaxSingleBlockLength &&
                     points <= kMaxIdlePoints;
  if (!idles || !can_split(fft, target) || !has_radices(target.length)) return std::nullopt;
  return plan_groups(fft, {{FftEngine::kSplit, {target}}});
}

FftPlan plan_for_cuda(const Fft& fft, const Device& device) {
  const FftPlan library =
      plan_groups(fft, group_axes(fft, [](const Target&) { return FftEngine::kCufft; }));
  FftPlan mixed = plan_groups(
      fft, group_axes(fft, [&](const Target& target) { return cuda_engine(fft, target, device); }));
  if (auto quickest = plan_for_latency(fft, library, mixed)) return *quickest;
  if (!fft.double_precision) chain_passes(mixed, device);
  const auto memory = [](const FftPlan& plan) {
    return plan.temporary_elements + plan.packed_elements();
  };
  const bool avoids_cufft =
      std::none_of(mixed.passes.begin(), mixed.passes.end(),
                   [](const FftPass& pass) { return pass.engine == FftEngine::kCufft; });
  // cuFFT wins a tie on the problems that it is best at: unscaled complex or 1-D transforms of
  // dense rows.
  const FftPass& first = library.passes.front();
  const bool suits_cufft = first.axes.back().in_stride == 1 && !first.pack && !first.unpack &&
                           fft.scale == 1 &&
                           (fft.kind == FftKind::kComplex || fft.axes.size() == 1);
  const int saved = library.memory_passes() - mixed.memory_passes();
  const bool wins = saved > 0 || (saved == 0 && avoids_cufft && !suits_cufft);
  return wins && (avoids_cufft || memory(mixed) <= memory(library)) ? mixed : library;
}

}  // namespace

FftPlan plan_fft(const Fft& fft, const Device& device, const CpuWorkers& workers) {
  if (fft.kind == FftKind::kRealToReal) {
    return plan_groups(fft, group_axes(fft, [](const Target&) { return FftEngine::kLines; }));
  }
  return device.is_cuda ? plan_for_cuda(fft, device) : plan_for_cpu(fft, workers);
}

}  // namespace jaxops
