// Convolution by overlap-save. The output is cut into blocks. Each takes one window of the signal,
// which is transformed, multiplied by the filter's spectrum and transformed back without leaving
// the cache. The start of the result (~) has wrapped around, and is dropped:
//
//   signal     ----------------------------
//   window 0   ~~~[ block 0 ]
//   window 1              ~~~[ block 1 ]
//
// This file puts the passes together. common/signal/convolve.h explains the choice between them.
#include "common/base/coverage.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/lines/plan_cache.h"
#include "cpu/kernels/signal/add_parts.h"
#include "cpu/kernels/signal/block_cores.h"
#include "cpu/runtime/memory.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {
namespace {

// Plans and runs one convolution. `Width` is 1 for real data and 2 for complex.
template <class T, int Width>
class Convolver {
 public:
  Convolver(const Convolve& problem, const Threads& threads)
      : problem_(problem),
        threads_(threads),
        plan_(plan_convolve(problem, limits(threads))),
        blocking_(plan_.blocking),
        fft_(cached_plan<BlockFft<T, Width == 1>>(blocking_.size)),
        transform_{*fft_} {}

  void run() const {
    T* const output = static_cast<T*>(problem_.output);
    cover(plan_.shared_spectra ? "convolve: shared spectra"
          : plan_.parts == 1   ? "convolve: summing"
                               : "convolve: summing in parts");
    if (plan_.shared_spectra) {
      const Scratch spectra(iteration_count(plan_.filters) * transform_.vectors() * sizeof(T));
      transform_filters(spectra.data<T>());
      apply_filters(spectra.data<T>(), output);
    } else if (plan_.parts == 1) {
      sum_terms(output);
    } else {
      const int64_t bytes = problem_.output_bytes();
      const Scratch parts(plan_.parts * bytes);
      sum_terms(parts.data<T>());
      add_parts(parts.data<T>(), plan_.parts, bytes / sizeof(T), output, threads_);
    }
  }

 private:
  static constexpr int kTasksAtOnce = kLanes<T>;

  static ConvolveLimits limits(const Threads& threads) {
    // The transform sizes are the powers of two from 32 to the largest that fits, and two more
    // between each pair.
    constexpr int kLargest = cpu_tuning::kMaxConvolveBufferBytes / (Width * kVectorBytes);
    ConvolveLimits limits{{32}, INT32_MAX, kTasksAtOnce, 0};
    for (int size = 32; 2 * size <= kLargest; size *= 2) {
      limits.sizes.insert(limits.sizes.end(), {size / 4 * 5, size / 4 * 6, 2 * size});
    }
    limits.busy_points = cpu_tuning::kBusyBuffersPerWorker * threads.workers_for(INT64_MAX) *
                         kTasksAtOnce * limits.sizes.back();
    return limits;
  }

  void transform_filters(T* spectra) const {
    const auto filter = [&](const Offsets& place) {
      return LineWindow{place.in, blocking_.filter_window(0)};
    };
    const auto spectrum = [&](const Offsets& place) {
      return transform_.stored_spectrum(place.out);
    };
    run_pass<T, kTasksAtOnce>(
        LoopGeometry(plan_.filters),
        Load{read_windows<Width>(blocking_.filter, 0, blocking_.size, filter), in_order()},
        SpectrumCore<T, Width>{transform_},
        Store{transform_.normalise(),
              write_windows<Width>(transform_.stored_spectra(spectra), spectrum)},
        threads_);
  }

  void apply_filters(const T* spectra, T* output) const {
    const auto signal = [&](const Task& task) {
      return LineWindow{task.signal, blocking_.signal_window(task.block, 0)};
    };
    run_pass<T, kTasksAtOnce>(
        TaskGeometry(plan_),
        Load{read_windows<Width>(blocking_.signal, blocking_.period, blocking_.size, signal),
             in_order()},
        FilterCore<T, Width>{transform_, spectra}, store_blocks(output), threads_);
  }

  void sum_terms(T* parts) const {
    run_pass<T, kTasksAtOnce>(TaskGeometry(plan_), Load{ReadNothing{}, Pad{transform_.vectors()}},
                              SummingCore<T, Width>{transform_, plan_}, store_blocks(parts),
                              threads_);
  }

  // Returns the Store that writes output blocks. Each partial sum goes to its own array of the
  // output's shape.
  auto store_blocks(T* parts) const {
    const auto block = [this, elements = product(problem_.out_shape)](const Task& task) {
      return LineWindow{task.part * elements + task.out, blocking_.output_window(task.block)};
    };
    const Sequence lines{parts, blocking_.out_length, blocking_.out_stride, false};
    return Store{in_order(), write_windows<Width>(lines, block)};
  }

  const Convolve& problem_;
  const Threads& threads_;
  const ConvolvePlan plan_;
  const Blocking& blocking_;
  const std::shared_ptr<const BlockFft<T, Width == 1>> fft_;
  const BlockTransform<T, Width> transform_;
};

template <class T>
void run(const Convolve& problem, const Threads& threads) {
  problem.is_real ? Convolver<T, 1>(problem, threads).run()
                  : Convolver<T, 2>(problem, threads).run();
}

}  // namespace

void convolve(const Convolve& problem, const Threads& threads) {
  // The normalised spectrum of a small but normal result has subnormal points, which must be kept.
  const Threads careful = threads.with_gradual_underflow();
  problem.double_precision ? run<double>(problem, careful) : run<float>(problem, careful);
}

}  // namespace jaxops::JAXOPS_ISA
