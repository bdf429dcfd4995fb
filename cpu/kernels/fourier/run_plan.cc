#include "cpu/kernels/fourier/run_plan.h"

#include <numeric>
#include <string>

#include "common/base/lru_cache.h"

namespace jaxops::JAXOPS_ISA {
namespace {

template <class T>
struct KeptPlan {
  FftPlan planned;
  std::vector<PreparedPass<T>> passes;

  // Returns an upper bound on the bytes of the cores' tables, which the plan keeps alive.
  int64_t footprint() const {
    int64_t points = 0;
    for (const FftPass& pass : planned.passes) points += pass.axes[0].length;
    return cpu_tuning::kMaxTablePointsPerPoint * points * sizeof(Complex<T>);
  }
};

// Returns the transform's prepared plan from a cache, because planning and preparing take as long
// as a transform of a few thousand points.
template <class T>
std::shared_ptr<const KeptPlan<T>> plan_of(const Fft& fft, const Threads& threads,
                                           const PassPreparer<T>& preparer) {
  static auto& cache = *new LruCache<std::string, const KeptPlan<T>>(
      cpu_tuning::kMaxCachedPlans, cpu_tuning::kMaxCachedPlanBytes);
  const double options[] = {
      double(fft.kind), double(fft.real_input), double(fft.real_output), double(fft.inverse),
      fft.scale,        fft.interior_weight,    double(fft.axes.size()), double(threads.count())};
  std::string key;
  key.reserve(sizeof(options) + sizeof(preparer.settings) +
              4 * fft.in_shape.size() * sizeof(int64_t));
  const auto append = [&](const auto& values) {
    key.append(reinterpret_cast<const char*>(std::data(values)),
               std::size(values) * sizeof(values[0]));
  };
  append(options), append(preparer.settings);
  for (const Shape* part : {&fft.in_shape, &fft.out_shape, &fft.axes, &fft.lengths}) append(*part);
  return cache.get(key, [&] {
    const CpuWorkers workers{threads.count(), kVectorBytes};
    const auto plan =
        std::make_shared<KeptPlan<T>>(KeptPlan<T>{plan_fft(fft, Device{}, workers), {}});
    for (const FftPass& pass : plan->planned.passes)
      plan->passes.push_back(preparer.prepare(pass, threads));
    return plan;
  });
}

// Divides `count` independent parts of `bytes` each into groups, and calls body(range) for each
// group on a single worker. Returns false, and does nothing, if a part would not stay in cache or
// there are too few groups to share evenly.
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

// Returns how many independent planes two passes have, where `second` reads in each plane exactly
// what `first` writes there.
int64_t count_planes(const FftPass& first, const FftPass& second) {
  if (first.batch.empty() || second.batch.empty()) return 1;
  const Loop &writer = first.batch.back(), &reader = second.batch.back();
  const bool are_outermost =
      writer.out_stride > first.axes[0].out_stride && reader.in_stride > second.axes[0].in_stride;
  const bool agree = writer.size * writer.out_stride == reader.size * reader.in_stride;
  return are_outermost && agree ? std::gcd(writer.size, reader.size) : 1;
}

template <class T>
void run_planes(const AxisPass<T>& pass, Range range, int64_t planes,
                const PassPreparer<T>& preparer) {
  FftPass part = pass.planned;
  part.is_split_for_workers = false;  // A single worker runs these planes.
  Loop& outer = part.batch.back();
  const int64_t per_plane = outer.size / planes, first = range.begin * per_plane;
  outer.size = (range.end - range.begin) * per_plane;
  preparer.prepare(part, Threads())(
      pass.in + first * outer.in_stride * (part.real_input ? 1 : 2),
      pass.out + first * outer.out_stride * (part.real_output ? 1 : 2), Threads());
}

// Runs two passes plane by plane, while each plane is in cache. Returns false, and does nothing, if
// the passes are better run one after the other.
template <class T>
bool run_together(const AxisPass<T>& first, const AxisPass<T>& second,
                  const PassPreparer<T>& preparer) {
  const int64_t planes = count_planes(first.planned, second.planned);
  if (planes == 1) return false;
  const Loop& outer = first.planned.batch.back();
  const int64_t bytes =
      outer.size / planes * outer.out_stride * (first.planned.real_output ? 1 : 2) * sizeof(T);
  return for_groups_in_cache(planes, bytes, first.threads, [&](Range range) {
    cover("layouts: planes in cache");
    run_planes(first, range, planes, preparer);
    run_planes(second, range, planes, preparer);
  });
}

template <class T>
void run_passes(const Fft& problem, const Threads& threads, const PassPreparer<T>& preparer) {
  const auto plan = plan_of(problem, threads, preparer);
  const Scratch temporary(plan->planned.temporary_elements * 2 * sizeof(T));
  const auto pass = [&](size_t i) {
    const FftPass& planned = plan->planned.passes[i];
    return AxisPass<T>{planned, static_cast<const T*>(planned.source_in(problem, temporary.data())),
                       static_cast<T*>(planned.target_in(problem, temporary.data())), threads};
  };
  for (size_t i = 0; i < plan->passes.size(); ++i) {
    if (i + 1 < plan->passes.size() && run_together(pass(i), pass(i + 1), preparer)) {
      ++i;
    } else {
      const AxisPass<T> arrays = pass(i);
      plan->passes[i](arrays.in, arrays.out, threads);
    }
  }
}

}  // namespace

template <class T>
void run_plan(const Fft& problem, const Threads& xla_threads, const PassPreparer<T>& preparer) {
  const Threads threads =
      problem.keeps_subnormals ? xla_threads.with_gradual_underflow() : xla_threads;
  if (problem.axes.size() > 1) {
    const int64_t slices = problem.leading_batch();
    const auto run_slices = [&](Range range) {
      cover("layouts: slices in cache");
      run_passes(problem.slice(range), Threads(), preparer);
    };
    if (for_groups_in_cache(slices, problem.output_bytes() / slices, threads, run_slices)) return;
  }
  run_passes(problem, threads, preparer);
}

template void run_plan(const Fft&, const Threads&, const PassPreparer<float>&);
template void run_plan(const Fft&, const Threads&, const PassPreparer<double>&);

}  // namespace jaxops::JAXOPS_ISA
