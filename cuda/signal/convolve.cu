// Plans a convolution by overlap-save, in which each block goes through both transforms in shared
// memory. common/signal/convolve.h describes the two methods.
#include "common/math/compensated_sum.h"
#include "cuda/device/filter_pass.cuh"
#include "cuda/device/load_store/block_lines.cuh"
#include "cuda/fourier/line_launch.cuh"
#include "cuda/fourier/roots.h"
#include "cuda/runtime/planners.h"

namespace jaxops {
namespace {

using namespace cuda_tuning;

struct PartsParams {
  Address parts;
  int64_t count, part_count;
};

template <class T>
__global__ void __launch_bounds__(kMoveThreads)
    add_parts_kernel(const PartsParams params, const __grid_constant__ Buffers buffers) {
  const int64_t index = int64_t{blockIdx.x} * kMoveThreads + threadIdx.x;
  if (index >= params.count) return;
  const T* const parts = reinterpret_cast<const T*>(buffers[params.parts]) + index;
  CompensatedSum sum;
#pragma unroll 16
  for (int64_t part = 0; part < params.part_count; ++part) sum.add(parts[part * params.count]);
  reinterpret_cast<T*>(buffers[Buffer::kResult])[index] = static_cast<T>(sum.total());
}

template <class T>
class ConvolvePlanner {
 public:
  ConvolvePlanner(Plan& plan, const Convolve& problem)
      : plan_(plan),
        problem_(problem),
        tasks_(plan_convolve(problem, limits())),
        length_(tasks_.blocking.size / elements_per_point()),
        tables_(plan.keep(FftTables::get(length_, problem.double_precision))) {
    if (!problem.is_real) return;
    const Roots& twist = plan.keep(Roots::get(4 * length_, length_, problem.double_precision));
    twist_ = reinterpret_cast<const Complex<T>*>(twist.memory.get());
  }

  void add_steps() const {
    cover(tasks_.shared_spectra ? "convolve: shared spectra"
          : tasks_.parts == 1   ? "convolve: summing"
                                : "convolve: summing in parts");
    if (tasks_.shared_spectra) {
      problem_.period ? add_shared<true>() : add_shared<false>();
    } else {
      problem_.period ? add_summing<true>() : add_summing<false>();
    }
  }

 private:
  using Summing = SummingPass<BlockLoad<T, false>, BlockStore<T>>;

  int elements_per_point() const { return problem_.is_real ? 2 : 1; }

  ConvolveLimits limits() const {
    const Device device{true, max_shared_bytes()};
    ConvolveLimits limits{{}, 0, 1, 0};
    for (int length = 1 << kMinConvolveBits; length <= 1 << kMaxConvolveBits; length *= 2) {
      const int size = length * elements_per_point();
      if (device.has_room_for(1, length, sizeof(T))) limits.sizes.push_back(size);
      if (device.has_room_for(Summing::kTiles, length, sizeof(T))) limits.max_summing_size = size;
    }
    limits.busy_points = int64_t{kConvolveWaves} * multiprocessors() *
                         max_line_threads(sizeof(Complex<T>)) * kPointsPerThread;
    return limits;
  }

  LineBatch batch_of(int64_t lines, int tiles = 1) const {
    return {tables_, lines, tasks_.side_by_side, !tasks_.side_by_side, tiles};
  }

  // Returns the tasks' loops, with one array's strides as `in_stride`, and the step in the block's
  // number as `out_stride`.
  std::vector<Loop> with_blocks(const std::vector<Loop>& loops, int64_t Loop::* side) const {
    std::vector<Loop> paired;
    for (size_t i = 0; i < loops.size(); ++i) {
      add_outer_loop(paired, {loops[i].size, loops[i].*side, tasks_.task_filters[i].out_stride});
    }
    return paired;
  }

  BlockView<T> view_of(Address address, const std::vector<Loop>& loops) const {
    return {address, tasks_.blocking, twist_, loop_nest<int64_t, kMaxBatchAxes>(loops),
            Divisor<int64_t>(iteration_count(loops))};
  }

  template <bool Periodic>
  BlockLoad<T, Periodic> load_of(bool is_signal, const std::vector<Loop>& loops) const {
    const Address operand{is_signal == tasks_.a_is_signal ? Buffer::kOperand
                                                          : Buffer::kLastOperand};
    return {view_of(operand, loops),
            is_signal,
            Divisor<int64_t>(larger(problem_.period, 1)),
            tasks_.terms(),
            tasks_.terms_per_part,
            Divisor<int64_t>(tasks_.segments),
            origins_of<int64_t, kMaxSummedAxes>(tasks_.summed,
                                                is_signal ? &Loop::in_stride : &Loop::out_stride)};
  }

  template <bool Periodic>
  BlockLoad<T, Periodic> signal_load() const {
    return load_of<Periodic>(true, with_blocks(tasks_.task_data, &Loop::in_stride));
  }

  BlockStore<T> store_to(Address address) const {
    return {view_of(address, with_blocks(tasks_.task_data, &Loop::out_stride)),
            product(problem_.out_shape)};
  }

  // Only the run-time geometry is compiled with the code that wraps around a period.
  template <bool Periodic, bool WithColumns, class Use>
  void with_geometry(const LineBatch& batch, Use&& use) const {
    if constexpr (!Periodic) {
      if (with_fixed_geometry<T, kMinFixedConvolveBits, kMaxConvolveBits, WithColumns>(batch, use))
        return;
    }
    use(run_time_geometry<T, /*PowersOfTwo=*/true>(batch));
  }

  template <bool Periodic>
  void add_shared() const {
    // The filters' spectra are laid out like the signal's blocks: one after another, or side by
    // side.
    const int64_t filters = iteration_count(tasks_.filters);
    const int64_t pitch = tasks_.side_by_side ? 1 : length_,
                  stride = tasks_.side_by_side ? filters : 1;
    const Address spectra = plan_.reserve(filters * length_ * sizeof(Complex<T>));

    const LineBatch each_filter = batch_of(filters);
    const Spectra<T> made{spectra, stride,
                          origins_of<int64_t>(tasks_.filters, &Loop::out_stride, pitch)};
    add_line_pass<T>(plan_, each_filter, run_time_geometry<T, /*PowersOfTwo=*/true>(each_filter),
                     transform_pass<T>(each_filter, load_of<false>(false, tasks_.filters), made));

    const LineBatch batch = batch_of(tasks_.tasks());
    const FilterPass<BlockLoad<T, Periodic>, Spectra<T>, BlockStore<T>> pass{
        signal_load<Periodic>(),
        {spectra, stride, origins_of<int64_t>(tasks_.task_filters, &Loop::in_stride, pitch)},
        store_to({Buffer::kResult})};
    with_geometry<Periodic, true>(
        batch, [&](const auto& geometry) { add_line_pass<T>(plan_, batch, geometry, pass); });
  }

  template <bool Periodic>
  void add_summing() const {
    const Address parts = tasks_.parts > 1 ? plan_.reserve(tasks_.parts * problem_.output_bytes())
                                           : Address{Buffer::kResult};
    const LineBatch batch = batch_of(tasks_.tasks() * tasks_.parts, Summing::kTiles);
    with_geometry<Periodic, false>(batch, [&](const auto& geometry) {
      const SummingPass<BlockLoad<T, Periodic>, BlockStore<T>> pass{
          {load_of<Periodic>(false, tasks_.task_filters), signal_load<Periodic>()},
          store_to(parts),
          static_cast<int>(tasks_.terms_per_part),
          batch.tile_slots(tile_of(geometry))};
      add_line_pass<T>(plan_, batch, geometry, pass);
    });
    if (tasks_.parts == 1) return;
    const int64_t count = problem_.output_bytes() / sizeof(T);
    plan_.launch(add_parts_kernel<T>, {ceil_div(count, kMoveThreads), kMoveThreads},
                 {parts, count, tasks_.parts});
  }

  Plan& plan_;
  const Convolve& problem_;
  const ConvolvePlan tasks_;
  const int length_;  // The length of a block, in complex points.
  const FftTables& tables_;
  const Complex<T>* twist_ = nullptr;
};

}  // namespace

void add_steps(Plan& plan, const Convolve& problem) {
  problem.double_precision ? ConvolvePlanner<double>(plan, problem).add_steps()
                           : ConvolvePlanner<float>(plan, problem).add_steps();
}

}  // namespace jaxops
