// The cores of a convolution's passes. `Width` is 1 for real data and 2 for complex.
//
// A product of spectra is divided by the transform's length before the inverse, not after it,
// because a result near the largest float would otherwise overflow on the way.
#pragma once

#include <algorithm>

#include "cpu/kernels/lines/pass.h"
#include "cpu/kernels/lines/steps.h"
#include "cpu/kernels/lines/windows.h"
#include "cpu/kernels/signal/block_fft.h"
#include "cpu/kernels/signal/task_geometry.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {

// The transform and the workspace layout that the three cores below share.
template <class T, int Width>
struct BlockTransform {
  using Fft = BlockFft<T, Width == 1>;
  using Point = Points<T>;
  using Work = Workspace<T, kLanes<T>>;
  using Windows = BufferWindows<T, kLanes<T>, Width>;

  const Fft& fft;

  // Returns the size, in vectors, of a block and equally of its spectrum.
  int64_t vectors() const { return 2 * fft.length(); }
  int64_t elements() const { return vectors() / Width; }
  Scale normalise() const { return {1.0 / fft.length()}; }

  // Returns the needs of a core whose workspace holds `spectra` spectra, one after another.
  CoreNeeds needs(int spectra, int64_t transforms) const {
    return {2 * fft.room(), 2 * spectra * pitch(), false, transforms};
  }
  Point* spectrum(const Work& work, int index) const {
    return reinterpret_cast<Point*>(work.data) + index * pitch();
  }
  int64_t pitch() const { return fft.room() + cpu_tuning::kSpectrumStaggerPoints; }

  // Describes the array of shared filter spectra, which lie one after another.
  Sequence stored_spectra(const T* data) const { return {data, elements(), 1, false}; }
  LineWindow stored_spectrum(int64_t number) const {
    return {number * elements(), {0, 0, static_cast<int>(elements())}};
  }
};

// The core that replaces blocks by their spectra.
template <class T, int Width>
struct SpectrumCore {
  BlockTransform<T, Width> transform;

  CoreNeeds needs() const { return transform.needs(1, 1); }

  template <class Buffer, class Work>
  void operator()(Buffer& buffer, const Work& work) const {
    transform.fft.forward(buffer.data, transform.spectrum(work, 0));
    buffer.data = work.data;
  }
};

// The core that convolves blocks with filters whose normalised spectra an earlier pass has stored.
template <class T, int Width>
struct FilterCore {
  BlockTransform<T, Width> transform;
  const T* spectra;

  CoreNeeds needs() const { return transform.needs(2, 2); }

  template <class Buffer, class Work>
  void operator()(Buffer& buffer, const Work& work) const {
    using Windows = typename BlockTransform<T, Width>::Windows;
    auto* const filter = transform.spectrum(work, 1);
    const auto repeats = [](const Task& task) { return task.repeats_filter; };
    if (!std::all_of(std::begin(buffer.places), std::end(buffer.places), repeats)) {
      Windows(transform.stored_spectra(spectra), 0, buffer.places, [&](const Task& task) {
        return transform.stored_spectrum(task.filter);
      }).read(&filter->re, transform.elements());
    }
    auto* const spectrum = transform.spectrum(work, 0);
    transform.fft.forward(buffer.data, spectrum);
    for (int64_t i = 0, n = transform.fft.length(); i < n; ++i)
      spectrum[i] = spectrum[i] * filter[i];
    transform.fft.inverse(spectrum, buffer.data);
  }
};

// The core that computes each block as a sum of convolutions. It accumulates their spectra in the
// buffer, so that one inverse transform serves all terms. Each term has different operands, so the
// core reads them itself.
template <class T, int Width>
struct SummingCore {
  BlockTransform<T, Width> transform;
  const ConvolvePlan& plan;

  CoreNeeds needs() const { return transform.needs(3, 2 * plan.terms_per_part); }

  template <class Buffer, class Work>
  void operator()(Buffer& buffer, const Work& work) const {
    using Windows = typename BlockTransform<T, Width>::Windows;
    using Point = typename BlockTransform<T, Width>::Point;
    const Blocking& blocking = plan.blocking;
    const int64_t length = transform.fft.length(), terms = plan.terms();
    Point* const sum = reinterpret_cast<Point*>(buffer.data);
    Point* const signal = transform.spectrum(work, 1);
    Point* const filter = transform.spectrum(work, 2);
    Vector<T>* const block = work.data;
    for (int64_t iteration = 0; iteration < plan.terms_per_part; ++iteration) {
      Term lanes[kLanes<T>];
#pragma GCC unroll 1
      for (int lane = 0; lane < kLanes<T>; ++lane) {
        const Task& task = buffer.places[lane];
        const int64_t term = task.part * plan.terms_per_part + iteration;
        // The last partial sum may have fewer terms. The missing ones get empty windows, which add
        // nothing.
        lanes[lane] = term < terms ? operands_of(task, term) : Term{};
      }
      Windows(blocking.filter, 0, lanes, [](const Term& term) {
        return term.filter;
      }).read(block, blocking.size);
      transform.fft.forward(block, filter);
      Windows(blocking.signal, blocking.period, lanes, [](const Term& term) {
        return term.signal;
      }).read(block, blocking.size);
      transform.fft.forward(block, signal);
      for (int64_t i = 0; i < length; ++i) sum[i] = sum[i] + signal[i] * filter[i];
    }
    transform.normalise()(buffer);
    transform.fft.inverse(sum, block);
    buffer.data = block;
  }

  struct Term {
    LineWindow signal, filter;
  };

  Term operands_of(const Task& task, int64_t term) const {
    const int64_t segment = term % plan.segments;
    const Offsets summed = offsets_at(plan.summed, term / plan.segments);
    return {{task.signal + summed.in, plan.blocking.signal_window(task.block, segment)},
            {task.filter + summed.out, plan.blocking.filter_window(segment)}};
  }
};

}  // namespace jaxops::JAXOPS_ISA
