// Convolution by overlap-save, each block going through both transforms in shared memory.
//
// The inverse runs the forward stages backwards on conjugated data, so the spectrum is never
// reordered, and the multiplication sits in registers between two butterflies.
#include "common/base/routes.h"
#include "cuda/device/block_lines.cuh"
#include "cuda/fourier/roots.h"
#include "cuda/runtime/kernels.h"

namespace jaxops {
namespace {

constexpr int kMinBits = 5, kMinFixedBits = 8, kMaxBits = 12, kSumThreads = 256, kMaxSummedAxes = 8;
// The summing kernel keeps the filter's spectrum and the sum beside the block in hand.
constexpr int kSummingTiles = 3;

using AnyLength = RunTimeGeometry<true>;

template <class T>
struct CallParams {
  Blocking blocking;
  BlockFormat<T> format;
  const void* twiddles;
  Sequence output;
  int64_t tasks;
  // Point k of spectrum i is at i * spectrum_pitch + k * spectrum_step.
  Complex<T>* spectra;
  int64_t spectrum_pitch, spectrum_step;
  Divisor<int64_t> period, tasks_per_part, segments;
  int64_t terms, terms_per_part, part_elements;
  int tile_slots;
  LoopNest<int64_t, kMaxBatchAxes> task_data, task_filters;
  LoopNest<int64_t, kMaxSummedAxes> summed;
};

template <class T, class G>
struct Params : CallParams<T> {
  G geometry;
};

// All of the forward transform but its last stage.
template <class T, class G>
__device__ __forceinline__ void begin_transform(const Params<T, G>& params,
                                                const LineTile<T, G>& tile,
                                                const Sequence& sequence, int64_t origin,
                                                const Window& window, bool wraps) {
  const BlockView<T> view(params.format, sequence, origin, window);
  if (!G::kFixed && wraps) {
    const int64_t period = params.period.value();
    const int64_t phase = (window.start % period + period) % period;
    tile.for_each(params.geometry.length, [&](int point) {
      Complex<T> value[1];
      view.read(point, 0, value, [&](int t) {
        return params.period.divide(phase + t).remainder - window.start - t;
      });
      tile.input(point) = value[0];
    });
    __syncthreads();
  } else {
    tile.run_first_stage(
        [&](int first, int stride, auto& values) { view.read(first, stride, values); });
  }
  tile.run_stages(G::kFixed || !wraps, 1);
}

// All of the inverse but its first stage.
template <class T, class G>
__device__ __forceinline__ void finish_inverse(const Params<T, G>& params,
                                               const LineTile<T, G>& tile) {
  __syncthreads();
  tile.run_stages_backwards();
  if (!tile.exists()) return;
  const auto [part, task] = params.tasks_per_part.divide(tile.line());
  const BlockView<T> view(params.format, params.output,
                          params.task_data.at(task).out + part * params.part_elements,
                          params.blocking.output_window(params.task_filters.at(task).out));
  tile.run_first_stage_backwards(
      [&](int first, int stride, auto& values) { view.write(first, stride, values); });
}

// Here the tasks are the filters, and task_data holds their offsets and numbers.
template <class T, class G>
__global__ void __launch_bounds__(max_block_threads<T, G>())
    spectrum_kernel(const __grid_constant__ Params<T, G> params) {
  const LineTile<T, G> tile(params.geometry, params.twiddles, params.tasks);
  const Offsets filter = params.task_data.at(tile.line());
  begin_transform(params, tile, params.blocking.filter, filter.in, params.blocking.filter_window(0),
                  false);
  if (!tile.exists()) return;
  Complex<T>* const spectrum = params.spectra + filter.out * params.spectrum_pitch;
  const T scale = T(1) / params.geometry.length;
  tile.run_last_stage([&](int first, int stride, auto& values) {
#pragma unroll
    for (int i = 0; i < count_of(values); ++i)
      spectrum[(first + i * stride) * params.spectrum_step] = values[i] * scale;
  });
}

template <class T, class G>
__global__ void __launch_bounds__(max_block_threads<T, G>(), min_resident_blocks<T, G>())
    multiply_kernel(const __grid_constant__ Params<T, G> params) {
  const LineTile<T, G> tile(params.geometry, params.twiddles, params.tasks);
  begin_transform(params, tile, params.blocking.signal, params.task_data.at(tile.line()).in,
                  params.blocking.signal_window(params.task_filters.at(tile.line()).out, 0),
                  params.blocking.period != 0);
  const Complex<T>* const spectrum =
      params.spectra + params.task_filters.at(tile.line()).in * params.spectrum_pitch;
  const int64_t step = G::kContiguous ? 1 : params.spectrum_step;
  tile.run_last_stage([&](int first, int stride, auto& values) {
    const Complex<T>* factor = spectrum + first * step;
#pragma unroll
    for (int i = 0; i < count_of(values); ++i, factor += stride * step) {
      values[i] = (values[i] * load_constant(factor)).conj();
    }
    butterfly<T>(values);
    tile.scatter(&tile.output(first), 1, values);
  });
  finish_inverse(params, tile);
}

template <class T, class G>
__global__ void __launch_bounds__(max_block_threads<T, G>())
    summing_kernel(const __grid_constant__ Params<T, G> params) {
  const LineTile<T, G> tile(params.geometry, params.twiddles, params.tasks);
  const auto [part, task] = params.tasks_per_part.divide(tile.line());
  const int64_t signal_origin = params.task_data.at(task).in;
  const auto [filter_origin, block] = params.task_filters.at(task);
  const int pitch = params.geometry.tile().slot_pitch;
  const T scale = T(1) / params.geometry.length;

  for (int64_t turn = 0; turn < params.terms_per_part; ++turn) {
    const int64_t term = part * params.terms_per_part + turn;
    const auto [summand, segment] = params.segments.divide(term);
    const Offsets summed = params.summed.at(summand);
#pragma unroll 1
    for (int is_signal = 0; is_signal < 2; ++is_signal) {
      const Window window = term >= params.terms ? Window{0, 0, 0}
                            : is_signal          ? params.blocking.signal_window(block, segment)
                                                 : params.blocking.filter_window(segment);
      begin_transform(params, tile, is_signal ? params.blocking.signal : params.blocking.filter,
                      is_signal ? signal_origin + summed.in : filter_origin + summed.out, window,
                      is_signal && params.blocking.period != 0);
      // A thread meets the same slots in every turn, so the other two tiles need no barriers.
      tile.run_last_stage([&](int first, int, auto& values) {
        Complex<T>* const filter = &tile.output(first) + params.tile_slots;
        Complex<T>* const sum = filter + params.tile_slots;
        if (!is_signal) return tile.scatter(filter, 1, values);
#pragma unroll
        for (int i = 0; i < count_of(values); ++i) {
          values[i] = (values[i] * filter[i * pitch]).conj() * scale;
          if (turn > 0) values[i] = values[i] + sum[i * pitch];
        }
        if (turn + 1 < params.terms_per_part) return tile.scatter(sum, 1, values);
        butterfly<T>(values);
        tile.scatter(&tile.output(first), 1, values);
      });
      __syncthreads();
    }
  }
  finish_inverse(params, tile);
}

template <class T>
struct SumParams {
  const T* parts;
  T* output;
  int64_t count, part_count;
};

template <class T>
__global__ void __launch_bounds__(kSumThreads) add_parts_kernel(const SumParams<T> params) {
  const int64_t index = int64_t{blockIdx.x} * kSumThreads + threadIdx.x;
  if (index >= params.count) return;
  double sum = 0;
#pragma unroll 16
  for (int64_t part = 0; part < params.part_count; ++part)
    sum += params.parts[part * params.count + index];
  params.output[index] = static_cast<T>(sum);
}

template <class T>
ConvolveLimits limits_of(const Convolve& problem) {
  constexpr int kPaddingSlots = 32;  // The most that tile_size adds to a line.
  const int per_point = problem.is_real ? 2 : 1;
  const int64_t shared_bytes = max_shared_bytes();
  ConvolveLimits limits{{}, 0, 1, 0};
  for (int length = 1 << kMinBits; length <= 1 << kMaxBits; length *= 2) {
    const int64_t bytes = (length + kPaddingSlots) * sizeof(Complex<T>);
    if (bytes <= shared_bytes) limits.sizes.push_back(length * per_point);
    if (kSummingTiles * bytes <= shared_bytes) limits.max_summing_size = length * per_point;
  }
  limits.busy_points = int64_t{4} * device_attribute(cudaDevAttrMultiProcessorCount) *
                       max_line_threads(sizeof(Complex<T>)) * kPointsPerThread;
  return limits;
}

template <class T>
void run(const Convolve& problem, const Stream& stream) {
  const ConvolvePlan plan = plan_convolve(problem, limits_of<T>(problem));
  const Blocking& blocking = plan.blocking;
  const int length = blocking.size / (problem.is_real ? 2 : 1);
  const auto tables = FftTables::get(length, problem.double_precision);
  const auto twist = Roots::get(4 * length, length, problem.double_precision);

  take_route(plan.shared_spectra ? "convolve: shared spectra"
             : plan.parts == 1   ? "convolve: summing"
                                 : "convolve: summing in parts");

  CallParams<T> call{};
  call.blocking = blocking;
  call.format = {
      length, problem.is_real ? reinterpret_cast<const Complex<T>*>(twist->memory.get()) : nullptr};
  call.twiddles = tables->twiddles;
  call.period = Divisor<int64_t>(larger(blocking.period, 1));
  call.tasks_per_part = Divisor<int64_t>(plan.tasks());
  call.task_filters = LoopNest<int64_t, kMaxBatchAxes>(plan.task_filters);
  const auto set_tasks = [&](const std::vector<Loop>& loops, int64_t parts, void* output,
                             int tiles) {
    call.task_data = LoopNest<int64_t, kMaxBatchAxes>(loops);
    call.tasks = turn_count(loops) * parts;
    call.output = {output, blocking.out_length, blocking.out_stride, false};
    // Only the run-time geometry has the code that wraps around a period.
    return LineShape{call.tasks, plan.side_by_side, !plan.side_by_side, tiles,
                     blocking.period == 0};
  };

  if (plan.shared_spectra) {
    const int64_t filters = turn_count(plan.filters);
    call.spectra = static_cast<Complex<T>*>(stream.allocate(filters * length * sizeof(Complex<T>)));
    call.spectrum_pitch = plan.side_by_side ? 1 : length;
    call.spectrum_step = plan.side_by_side ? filters : 1;
    with_any_geometry<T, AnyLength>(
        *tables, set_tasks(plan.filters, 1, nullptr, 1), [&](auto geometry, const Grid& grid) {
          launch(spectrum_kernel<T, AnyLength>, grid, stream, Params<T, AnyLength>{call, geometry});
        });
    with_geometry<T, kMinFixedBits, kMaxBits, AnyLength>(
        *tables, set_tasks(plan.task_data, 1, problem.output, 1),
        [&](auto geometry, const Grid& grid) {
          using G = decltype(geometry);
          launch(multiply_kernel<T, G>, grid, stream, Params<T, G>{call, geometry});
        });
    return;
  }

  void* const parts =
      plan.parts > 1 ? stream.allocate(plan.parts * problem.output_bytes()) : problem.output;
  call.segments = Divisor<int64_t>(plan.segments);
  call.terms = plan.terms();
  call.terms_per_part = plan.terms_per_part;
  call.part_elements = product(problem.out_shape);
  call.summed = LoopNest<int64_t, kMaxSummedAxes>(plan.summed);
  with_geometry<T, kMinFixedBits, kMaxBits, AnyLength, false>(
      *tables, set_tasks(plan.task_data, plan.parts, parts, kSummingTiles),
      [&](auto geometry, const Grid& grid) {
        using G = decltype(geometry);
        call.tile_slots = static_cast<int>(grid.shared_bytes / kSummingTiles / sizeof(Complex<T>));
        launch(summing_kernel<T, G>, grid, stream, Params<T, G>{call, geometry});
      });
  if (plan.parts == 1) return;
  const int64_t count = problem.output_bytes() / sizeof(T);
  launch(add_parts_kernel<T>, {ceil_div(count, kSumThreads), kSumThreads}, stream,
         SumParams<T>{static_cast<const T*>(parts), static_cast<T*>(problem.output), count,
                      plan.parts});
}

}  // namespace

void convolve(const Convolve& problem, const Stream& stream) {
  problem.double_precision ? run<double>(problem, stream) : run<float>(problem, stream);
}

}  // namespace jaxops
