#include "cpu/kernels/fourier/run_plan.h"

#include <numeric>

#include "common/base/lru_cache.h"

namespace jaxops::JAXOPS_ISA {
namespace {

struct KeptPlan : FftPlan {
  int64_t footprint() const { return passes.size() * sizeof(FftPass); }
};

// Planning takes as long as a transform of a thousand points.
std::shared_ptr<const KeptPlan> plan_of(const Fft& fft) {
  static auto& cache = *new LruCache<Shape, const KeptPlan>(cpu_tuning::kMaxCachedPlans,
                                                            cpu_tuning::kMaxCachedPlanBytes);
  const int64_t options[] = {static_cast<int64_t>(fft.kind),
                             fft.real_input,
                             fft.real_output,
                             fft.double_precision,
                             fft.inverse,
                             load<int64_t>(&fft.scale),
                             load<int64_t>(&fft.interior_weight),
                             static_cast<int64_t>(fft.axes.size())};
  Shape key;
  key.reserve(std::size(options) + 4 * fft.in_shape.size());
  for (const Shape* part : {&fft.in_shape, &fft.out_shape, &fft.axes, &fft.lengths}) {
    key.insert(key.end(), part->begin(), part->end());
  }
  key.insert(key.end(), std::begin(options), std::end(options));
  return cache.get(
      key, [&] { return std::make_shared<const KeptPlan>(KeptPlan{plan_fft(fft, Device{})}); });
}

// Calls body(range) on one worker for each group of `count` parts, which have that size. Returns
// false instead if the parts leave the cache, or are too few to share.
template <class Body>
bool for_groups_in_cache(int64_t count, int64_t bytes, const Threads& threads, const Body& body) {
  using namespace cpu_tuning;
  const int64_t per_group = ceil_div(kMinSliceGroupBytes, bytes),
                groups = ceil_div(count, per_group);
  const int workers = threads.workers_for(kCopiesPerTransform * count * bytes);
  const bool balanced = groups % workers == 0 || groups >= kMinSliceGroupsPerWorker * workers;
  if (groups == 1 || !balanced || bytes > kMaxSliceBytes) return false;
  threads.for_ranges(workers, groups, [&](int, int64_t begin, int64_t end) {
    for (int64_t first = begin * per_group; first < end * per_group; first += per_group) {
      body(Range{first, smaller(first + per_group, count)});
    }
  });
  return true;
}

// The number of planes, such that `second` reads in each just what `first` writes there.
int64_t count_planes(const FftPass& first, const FftPass& second) {
  if (first.batch.empty() || second.batch.empty()) return 1;
  const Loop &writer = first.batch.back(), &reader = second.batch.back();
  const bool are_outermost =
      writer.out_stride > first.axes[0].out_stride && reader.in_stride > second.axes[0].in_stride;
  const bool agree = writer.size * writer.out_stride == reader.size * reader.in_stride;
  return are_outermost && agree ? std::gcd(writer.size, reader.size) : 1;
}

template <class T>
void run_planes(const AxisPass<T>& pass, Range range, int64_t planes, const RunPass<T>& run_pass) {
  FftPass part = pass.planned;
  Loop& outer = part.batch.back();
  const int64_t per_plane = outer.size / planes, first = range.begin * per_plane;
  outer.size = (range.end - range.begin) * per_plane;
  run_pass({part, pass.in + first * outer.in_stride * (part.real_input ? 1 : 2),
            pass.out + first * outer.out_stride * (part.real_output ? 1 : 2), Threads()});
}

// Returns false if they are better run one after the other.
template <class T>
bool run_together(const AxisPass<T>& first, const AxisPass<T>& second, const RunPass<T>& run_pass) {
  const int64_t planes = count_planes(first.planned, second.planned);
  if (planes == 1) return false;
  const Loop& outer = first.planned.batch.back();
  const int64_t bytes =
      outer.size / planes * outer.out_stride * (first.planned.real_output ? 1 : 2) * sizeof(T);
  return for_groups_in_cache(planes, bytes, first.threads, [&](Range range) {
    take_route("layouts: planes in cache");
    run_planes(first, range, planes, run_pass);
    run_planes(second, range, planes, run_pass);
  });
}

template <class T>
void run_passes(const Fft& problem, const Threads& threads, const RunPass<T>& run_pass) {
  const std::shared_ptr<const FftPlan> plan = plan_of(problem);
  const Scratch temporary(plan->temporary_elements * 2 * sizeof(T));
  const auto pass = [&](size_t i) {
    const FftPass& planned = plan->passes[i];
    return AxisPass<T>{planned, static_cast<const T*>(planned.source_in(problem, temporary.data())),
                       static_cast<T*>(planned.target_in(problem, temporary.data())), threads};
  };
  for (size_t i = 0; i < plan->passes.size(); ++i) {
    if (i + 1 < plan->passes.size() && run_together(pass(i), pass(i + 1), run_pass)) {
      ++i;
    } else {
      run_pass(pass(i));
    }
  }
}

}  // namespace

template <class T>
void run_plan(const Fft& problem, const Threads& xla_threads, const RunPass<T>& run_pass) {
  const Threads threads =
      problem.keeps_subnormals ? xla_threads.with_gradual_underflow() : xla_threads;
  if (problem.axes.size() > 1) {
    const int64_t slices = problem.leading_batch();
    const auto run_slices = [&](Range range) {
      take_route("layouts: slices in cache");
      run_passes(problem.slice(range), Threads(), run_pass);
    };
    if (for_groups_in_cache(slices, problem.output_bytes() / slices, threads, run_slices)) return;
  }
  run_passes(problem, threads, run_pass);
}

template void run_plan(const Fft&, const Threads&, const RunPass<float>&);
template void run_plan(const Fft&, const Threads&, const RunPass<double>&);

}  // namespace jaxops::JAXOPS_ISA
