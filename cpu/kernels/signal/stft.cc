// An STFT is one pass whose lines are frames, one in each lane. Neighbouring frames lie side by
// side in the spectra, so reading or writing the spectra needs no transpose.
#include "common/base/coverage.h"
#include "cpu/kernels/cores/fourier_cores.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/lines/arrays.h"
#include "cpu/kernels/lines/loop_geometry.h"
#include "cpu/kernels/lines/steps.h"
#include "cpu/kernels/signal/overlap_add.h"

namespace jaxops::JAXOPS_ISA {
namespace {

// The window and the position of the frame in each lane of a buffer.
template <class T>
struct Frames {
  Frames(const Stft& problem, int64_t line) {
    const Framing& framing = problem.framing;
    int64_t signal = line / framing.frames, frame = line % framing.frames;
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      windows[lane] = lane > 0 && frame > 0
                          ? windows[lane - 1]
                          : static_cast<const T*>(problem.windows) +
                                signal / problem.signals_per_window * framing.length;
      origins[lane] = signal * framing.samples + framing.start(frame);
      inside[lane] = framing.inside(frame, framing.length);
      if (++line < framing.lines() && ++frame == framing.frames) frame = 0, ++signal;
    }
  }

  const T* windows[kLanes<T>];
  // The index of each frame's first point, among the samples of all signals.
  int64_t origins[kLanes<T>];
  Range inside[kLanes<T>];
};

template <class T>
struct ReadFrames {
  const Stft& problem;

  // Reads and windows a buffer's frames. This is a step and not a Load's read, so that it runs just
  // before the buffer's transform, which then finds the data in L1.
  void operator()(Buffer<T, kLanes<T>, Offsets>& buffer) const {
    const int64_t length = buffer.size = problem.framing.length;
    const Frames<T> held(problem, buffer.first_line);
    T* const input = static_cast<T*>(const_cast<void*>(problem.input));
    const bool share_window = held.windows[0] == held.windows[kLanes<T> - 1];
    alignas(kCacheLine) T copies[kLanes<T>][kPart];
    for (int64_t first = 0; first < length; first += kPart) {
      const int64_t end = smaller(first + kPart, length);
      LineAddresses<T, kLanes<T>> addresses;
      addresses.buffers = addresses.width = addresses.stride = 1, addresses.points = end - first;
      for (int lane = 0; lane < kLanes<T>; ++lane) {
        const Range inside{larger(held.inside[lane].begin, first),
                           smaller(held.inside[lane].end, end)};
        if (share_window && inside.end - inside.begin == end - first) {
          addresses.lines[0][lane] = input + (held.origins[lane] + first);
          continue;
        }
        T* const copy = addresses.lines[0][lane] = copies[lane];
        std::fill_n(copy, end - first, 0);
        for (int64_t j = inside.begin; j < inside.end; ++j) {
          copy[j - first] =
              input[held.origins[lane] + j] * (share_window ? 1 : held.windows[lane][j]);
        }
      }
      Vector<T>* const data = buffer.data;
      T* const reals = reinterpret_cast<T*>(data + first);
      move_lines<true>(addresses, &reals);
      if (!share_window) continue;
      const T* const window = held.windows[0];
#pragma GCC unroll 4
      for (int64_t j = first; j < end; ++j) data[j] *= window[j];
    }
  }

  static constexpr int64_t kPart = cpu_tuning::kFramePartPoints;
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
    cover("stft: to spectra");
    const WriteArray<T> write{{output, 2, bins, framing.frames}};
    return run_pass<T, kLanes<T>>(geometry, Load{ReadNothing{}, ReadFrames<T>{problem}}, core,
                                  Store{in_order(), write}, threads);
  }
  cover("stft: to signals");
  const ReadArray<T> read{{static_cast<const T*>(problem.input), 2, bins, framing.frames}};
  const OverlapAdd<T> sums(framing, output);
  // The overlap-add is a step and not a Store's write, so that it takes each buffer while that is
  // still in L1.
  const auto add = [&](auto& buffer) {
    sums.add(buffer.first_line, buffer.data, Frames<T>(problem, buffer.first_line).windows);
    buffer.size = 0;
  };
  run_pass<T, kLanes<T>>(geometry, Load{read, in_order()}, core, Store{add, in_order()}, threads);
  sums.finish(threads);
}

}  // namespace

void stft(const Stft& problem, const Threads& threads) {
  problem.double_precision ? run<double>(problem, threads) : run<float>(problem, threads);
}

}  // namespace jaxops::JAXOPS_ISA
