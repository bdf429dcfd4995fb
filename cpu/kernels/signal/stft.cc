// An STFT is one pass whose lines are frames, a frame to a lane. Neighbouring frames lie side by
// side in the spectra, so that side needs no transpose.
#include "common/base/routes.h"
#include "cpu/kernels/cores/fourier_cores.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/lines/arrays.h"
#include "cpu/kernels/lines/loop_geometry.h"
#include "cpu/kernels/lines/steps.h"
#include "cpu/kernels/signal/overlap_add.h"

namespace jaxops::JAXOPS_ISA {
namespace {

// The signal and the frame that each lane of a buffer holds.
template <class T>
struct Frames {
  Frames(const Framing& framing, int64_t line) {
    signals[0] = line / framing.frames, frames[0] = line % framing.frames;
    for (int lane = 1; lane < kLanes<T>; ++lane) {
      const int64_t next = frames[lane - 1] + (line + lane < framing.lines());
      signals[lane] = signals[lane - 1] + (next == framing.frames);
      frames[lane] = next == framing.frames ? 0 : next;
    }
  }

  int64_t signals[kLanes<T>], frames[kLanes<T>];
};

template <class T>
struct ReadFrames {
  const Stft& problem;

  void operator()(Bundle<T, kLanes<T>, Offsets>& bundle) const {
    const Framing& framing = problem.framing;
    const int64_t length = framing.length;
    T* const input = static_cast<T*>(const_cast<void*>(problem.input));
    std::optional<Scratch> padded;  // For the frames that reach beyond their signal.
    for (auto& buffer : bundle) {
      const Frames<T> held(framing, buffer.first_line);
      LineAddresses<T, kLanes<T>> addresses{1, 1, length, 1, {}};
      for (int lane = 0; lane < kLanes<T>; ++lane) {
        const int64_t frame = held.frames[lane];
        const int64_t origin = held.signals[lane] * framing.samples + framing.start(frame);
        const auto [begin, end] = framing.inside(frame, length);
        if (end - begin == length) {
          addresses.lines[0][lane] = input + origin;
          continue;
        }
        if (!padded) padded.emplace(kLanes<T> * length * sizeof(T));
        T* const copy = addresses.lines[0][lane] = padded->data<T>() + lane * length;
        std::fill_n(copy, length, 0);
        for (int64_t j = begin; j < end; ++j) copy[j] = input[origin + j];
      }
      T* const data = reinterpret_cast<T*>(buffer.data);
      move_lines<true>(addresses, &data);
      buffer.size = length;
    }
  }
};

template <class T>
struct ApplyWindow {
  const Stft& problem;

  void operator()(Buffer<T, kLanes<T>, Offsets>& buffer) const {
    const Frames<T> held(problem.framing, buffer.first_line);
    const int64_t length = problem.framing.length;
    const auto window_of = [&](int lane) {
      return static_cast<const T*>(problem.windows) +
             held.signals[lane] / problem.signals_per_window * length;
    };
    Vector<T>* const data = buffer.data;
    if (const T* const window = window_of(0); window == window_of(kLanes<T> - 1)) {
#pragma GCC unroll 4
      for (int64_t j = 0; j < length; ++j) data[j] *= window[j];
      return;
    }
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      const T* const window = window_of(lane);
      for (int64_t j = 0; j < length; ++j) data[j][lane] *= window[j];
    }
  }
};

template <class T>
void run(const Stft& problem, const Threads& threads) {
  const Framing& framing = problem.framing;
  const int64_t bins = problem.bins(), plane = bins * framing.frames;
  const std::vector<Loop> loops{{framing.frames, 1, 1}, {framing.signals, plane, plane}};
  const LoopGeometry geometry(loops, cpu_tuning::kStridedRunBytes / sizeof(Complex<T>));
  const FftKind kind = problem.to_spectra ? FftKind::kRealToHalf : FftKind::kHalfToReal;
  const RealCore<T, kLanes<T>> core(
      framing.length, problem.to_spectra,
      half_spectrum_factors(kind, problem.inverse, {1, problem.interior_weight}));
  T* const output = static_cast<T*>(problem.output);
  if (problem.to_spectra) {
    take_route("stft: to spectra");
    const WriteArray<T> write{{output, 2, bins, framing.frames}};
    return run_pass<T, kLanes<T>>(geometry, Load{ReadFrames<T>{problem}, ApplyWindow<T>{problem}},
                                  core, Store{in_order(), write}, threads);
  }
  take_route("stft: to signals");
  const ReadArray<T> read{{static_cast<const T*>(problem.input), 2, bins, framing.frames}};
  const OverlapAdd<T> sums(framing, output);
  const auto write = [&](const auto& bundle) {
    for (const auto& buffer : bundle) sums.add(buffer.first_line, buffer.data);
  };
  run_pass<T, kLanes<T>>(geometry, Load{read, in_order()}, core,
                         Store{ApplyWindow<T>{problem}, write}, threads);
  sums.finish(threads);
}

}  // namespace

void stft(const Stft& problem, const Threads& threads) {
  problem.double_precision ? run<double>(problem, threads) : run<float>(problem, threads);
}

}  // namespace jaxops::JAXOPS_ISA
