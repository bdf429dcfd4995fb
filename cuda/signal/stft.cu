// Plans an STFT or its inverse. cuda/device/load_store/frame_lines.cuh has the passes.
#include "cuda/device/load_store/frame_lines.cuh"
#include "cuda/fourier/line_launch.cuh"
#include "cuda/runtime/planners.h"
#include "cuda/signal/carries.h"

namespace jaxops {
namespace {

using namespace cuda_tuning;

template <class T, class G, class Pass>
__global__ void __launch_bounds__(max_line_threads(sizeof(Complex<T>)))
    frames_kernel(const __grid_constant__ LineKernelParams<T, G, Pass> params,
                  const __grid_constant__ Buffers buffers) {
  params.pass.run(LineTile<T, G>(params.geometry, params.twiddles, params.lines), buffers);
}

template <class T>
TileSize tile_of_frames(const LineBatch& batch) {
  constexpr int kBytes = sizeof(Complex<T>);
  // A block must have threads enough for a sector's worth of lines.
  const int threads = smaller(batch.tables.length / batch.tables.radices.first(),
                              max_line_threads(kBytes) / (kSectorBytes / kBytes));
  const TileRequest request{ThreadMapping::kBoth, kBytes, batch.line_slots(), threads};
  return batch.fitted_tile<T>(request.lines_for_two_blocks(batch.lines / multiprocessors()),
                              [&](int lines) { return request.tile(lines, threads); });
}

template <class T, class Pass>
void add_pass(Plan& plan, const LineBatch& batch, TileSize tile, const Pass& pass) {
  const auto geometry = geometry_for<false>(batch.tables, tile);
  const auto* const twiddles = static_cast<const Complex<T>*>(batch.tables.twiddles);
  plan.launch(frames_kernel<T, std::decay_t<decltype(geometry)>, Pass>, batch.grid<T>(tile),
              {pass, geometry, twiddles, batch.lines});
}

template <class T>
void add_stft(Plan& plan, const Stft& problem) {
  const Framing& framing = problem.framing;
  const int64_t core = framing.length % 2 ? framing.length : framing.length / 2;
  require(core * sizeof(Complex<T>) <= kMaxGpuFrameBytes && has_radices(core),
          "a GPU cannot take frames of length ", framing.length);
  const FftTables& tables = plan.keep(FftTables::get(core, problem.double_precision));
  const LineBatch batch{tables, framing.lines(), false, true};
  const TileSize tile = tile_of_frames<T>(batch);
  const T weight = problem.interior_weight;
  const Frames<T> frames{framing,
                         Divisor<int64_t>(framing.frames),
                         Divisor<int64_t>(problem.signals_per_window),
                         static_cast<const Complex<T>*>(tables.half_twiddles),
                         {weight, problem.inverse ? -weight : weight}};
  cover(problem.to_spectra ? "stft: to spectra" : "stft: to signals");
  if (problem.to_spectra) return add_pass<T>(plan, batch, tile, StftPass<T>{frames});
  plan.reserve(ceil_div(batch.lines, tile.lines) * framing.carry_size() * sizeof(T));
  add_pass<T>(plan, batch, tile, IstftPass<T>{frames});
  plan.add(carry_adder(framing, tile.lines, problem.double_precision));
}

}  // namespace

void add_steps(Plan& plan, const Stft& problem) {
  (problem.double_precision ? add_stft<double> : add_stft<float>)(plan, problem);
}

}  // namespace jaxops
