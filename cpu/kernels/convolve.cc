// Convolution by overlap-save, a vector's worth of blocks at a time, without leaving the cache.
#include <algorithm>

#include "cpu/kernels/ducc.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/windows.h"
#include "cpu/memory.h"

namespace jaxops::JAXOPS_ISA {
namespace {

// A block, its filter and ducc0's work space should fit in L2 together.
constexpr int64_t kMaxBlockBytes = 512 << 10;
constexpr int64_t kCopiesPerTransform = 4;

// `Width` is 1 for real data and 2 for complex. A slot holds one real number of each lane's block.
template <class T, int Width>
class Convolver {
 public:
  Convolver(const Convolve& problem, const Threads& threads)
      : problem_(problem),
        threads_(threads),
        plan_(plan_convolve(problem, limits(threads))),
        blocking_(plan_.blocking),
        slots_(blocking_.size * Width),
        transform_(cached_plan<Transform>(blocking_.size, false)) {}

  void run() const {
    T* const output = static_cast<T*>(problem_.output);
    if (plan_.shared_spectra) return run_shared(output);
    if (plan_.parts == 1) return run_summing(output);
    const int64_t count = problem_.output_bytes() / sizeof(T);
    const Scratch parts(plan_.parts * problem_.output_bytes());
    run_summing(parts.data<T>());
    std::copy_n(parts.data<T>(), count, output);
    for (int64_t part = 1; part < plan_.parts; ++part) {
      std::transform(output, output + count, parts.data<T>() + part * count, output, std::plus<>());
    }
  }

 private:
  static constexpr int kCount = kLanes<T>;
  using Slot = SlotOf<T, kCount>;
  using Transform = std::conditional_t<Width == 1, RealPlan<T>, ComplexPlan<T>>;
  using Point = std::conditional_t<Width == 1, Slot, ducc::Cmplx<Slot>>;
  using Lines = WindowedLines<T, kCount, Width>;

  struct Buffers {
    Slot *signal, *filter, *sum, *work;
  };

  static ConvolveLimits limits(const Threads& threads) {
    ConvolveLimits limits{{}, INT32_MAX, kCount, 0};
    for (int power = 4; power * 4 * Width * sizeof(Slot) <= kMaxBlockBytes; power *= 2) {
      limits.sizes.insert(limits.sizes.end(), {4 * power, 5 * power, 6 * power});
    }
    limits.sizes.resize(limits.sizes.size() - 2);
    limits.busy_points = 4 * threads.workers_for(INT64_MAX) * kCount * int64_t{limits.sizes.back()};
    return limits;
  }

  // Covers `count` tasks with calls to body(buffers, begin, end), in whole vectors but for the
  // last.
  template <class Body>
  void for_vectors(int64_t count, int64_t transforms_each, Body&& body) const {
    const int64_t pitch = slots_ + 2, share = 3 * pitch + transform_->bufsize() * Width;
    const int workers =
        threads_.workers_for(kCopiesPerTransform * transforms_each * count * slots_ * sizeof(T));
    const Scratch scratch(workers * share * sizeof(Slot));
    threads_.for_ranges(workers, ceil_div(count, kCount),
                        [&](int worker, int64_t begin, int64_t end) {
                          Slot* const first = scratch.data<Slot>() + worker * share;
                          body(Buffers{first, first + pitch, first + 2 * pitch, first + 3 * pitch},
                               begin * kCount, smaller(end * kCount, count));
                        });
  }

  Slot* transform(Slot* data, Slot* work, bool forward, T scale = 1) const {
    return reinterpret_cast<Slot*>(transform_->exec(
        reinterpret_cast<Point*>(data), reinterpret_cast<Point*>(work), scale, forward));
  }

  // result = a * b, or result += a * b. In ducc0's real spectra, the first and last slots are real.
  template <bool Add>
  void multiply(const Slot* a, const Slot* b, Slot* result) const {
    const auto put = [&](int64_t i, Slot value) { result[i] = Add ? result[i] + value : value; };
    if (Width == 1) {
      put(0, a[0] * b[0]);
      put(slots_ - 1, a[slots_ - 1] * b[slots_ - 1]);
    }
    for (int64_t i = Width == 1; i + 1 < slots_; i += 2) {
      const Slot real = a[i] * b[i] - a[i + 1] * b[i + 1],
                 imaginary = a[i] * b[i + 1] + a[i + 1] * b[i];
      put(i, real);
      put(i + 1, imaginary);
    }
  }

  Lines output_lines(T* output) const {
    return {{output, blocking_.out_length, blocking_.out_stride, false}};
  }

  // Spectra lie as the lines that use them do, so that the same vector moves serve both.
  Lines spectrum_lines(T* spectra) const {
    return {{spectra, blocking_.size, plan_.side_by_side ? turn_count(plan_.filters) : 1, false}};
  }
  void aim_at_spectrum(Lines& lines, int lane, int64_t number) const {
    lines.aim(lane, plan_.side_by_side ? number : number * blocking_.size, {0, 0, blocking_.size});
  }

  void transform_filters(T* spectra) const {
    for_vectors(
        turn_count(plan_.filters), 1, [&](const Buffers& buffers, int64_t begin, int64_t end) {
          Lines filter{blocking_.filter}, spectrum = spectrum_lines(spectra);
          for (int64_t first = begin; first < end; first += kCount) {
            for (int lane = 0; lane < kCount; ++lane) {
              const Offsets at = offsets_at(plan_.filters, smaller(first + lane, end - 1));
              filter.aim(lane, at.in, blocking_.filter_window(0));
              aim_at_spectrum(spectrum, lane, at.out);
            }
            filter.load(buffers.filter, blocking_.size);
            spectrum.store(transform(buffers.filter, buffers.work, true, T(1) / blocking_.size));
          }
        });
  }

  void run_shared(T* output) const {
    const Scratch spectra(turn_count(plan_.filters) * slots_ * sizeof(T));
    transform_filters(spectra.data<T>());
    for_vectors(plan_.tasks(), 2, [&](const Buffers& buffers, int64_t begin, int64_t end) {
      Lines signal{blocking_.signal, blocking_.period}, out = output_lines(output);
      Lines spectrum = spectrum_lines(spectra.data<T>());
      int64_t numbers[kCount] = {};
      for (int64_t first = begin; first < end; first += kCount) {
        bool same_filters = first != begin;
        for (int lane = 0; lane < kCount; ++lane) {
          const int64_t task = smaller(first + lane, end - 1);
          const Offsets data = offsets_at(plan_.task_data, task);
          const auto [number, block] = offsets_at(plan_.task_filters, task);
          signal.aim(lane, data.in, blocking_.signal_window(block, 0));
          out.aim(lane, data.out, blocking_.output_window(block));
          aim_at_spectrum(spectrum, lane, number);
          same_filters &= std::exchange(numbers[lane], number) == number;
        }
        if (!same_filters) spectrum.load(buffers.filter, blocking_.size);
        signal.load(buffers.signal, blocking_.size);
        multiply<false>(transform(buffers.signal, buffers.work, true), buffers.filter,
                        buffers.signal);
        out.store(transform(buffers.signal, buffers.work, false));
      }
    });
  }

  void run_summing(T* output) const {
    const int64_t tasks = plan_.tasks(), out_elements = product(problem_.out_shape);
    for_vectors(tasks * plan_.parts, 2 * plan_.terms_per_part,
                [&](const Buffers& buffers, int64_t begin, int64_t end) {
                  Lines signal{blocking_.signal, blocking_.period}, filter{blocking_.filter},
                      out = output_lines(output);
                  for (int64_t first = begin; first < end; first += kCount) {
                    std::fill_n(buffers.sum, slots_, Slot(0));
                    for (int64_t turn = 0; turn < plan_.terms_per_part; ++turn) {
                      for (int lane = 0; lane < kCount; ++lane) {
                        const auto [part, task] = std::div(smaller(first + lane, end - 1), tasks);
                        const int64_t term = part * plan_.terms_per_part + turn,
                                      segment = term % plan_.segments;
                        const Offsets data = offsets_at(plan_.task_data, task);
                        const auto [filter_origin, block] = offsets_at(plan_.task_filters, task);
                        const Offsets summed = offsets_at(plan_.summed, term / plan_.segments);
                        const bool exists = term < plan_.terms();
                        signal.aim(lane, data.in + summed.in,
                                   exists ? blocking_.signal_window(block, segment) : Window{});
                        filter.aim(lane, filter_origin + summed.out,
                                   exists ? blocking_.filter_window(segment) : Window{});
                        out.aim(lane, data.out + part * out_elements,
                                blocking_.output_window(block));
                      }
                      filter.load(buffers.filter, blocking_.size);
                      const Slot* spectrum = transform(buffers.filter, buffers.work, true);
                      if (spectrum != buffers.filter) std::copy_n(spectrum, slots_, buffers.filter);
                      signal.load(buffers.signal, blocking_.size);
                      multiply<true>(transform(buffers.signal, buffers.work, true), buffers.filter,
                                     buffers.sum);
                    }
                    out.store(transform(buffers.sum, buffers.work, false, T(1) / blocking_.size));
                  }
                });
  }

  const Convolve& problem_;
  const Threads& threads_;
  const ConvolvePlan plan_;
  const Blocking& blocking_;
  const int64_t slots_;
  const std::shared_ptr<const Transform> transform_;
};

template <class T>
void run(const Convolve& problem, const Threads& threads) {
  problem.is_real ? Convolver<T, 1>(problem, threads).run()
                  : Convolver<T, 2>(problem, threads).run();
}

}  // namespace

void convolve(const Convolve& problem, const Threads& threads) {
  problem.double_precision ? run<double>(problem, threads) : run<float>(problem, threads);
}

}  // namespace jaxops::JAXOPS_ISA
