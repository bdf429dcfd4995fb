// Convolution by overlap-save, a vector's worth of blocks at a time, without leaving the cache.
#include <algorithm>

#include "common/base/routes.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/signal/block_fft.h"
#include "cpu/kernels/signal/windows.h"
#include "cpu/runtime/memory.h"

namespace jaxops::JAXOPS_ISA {
namespace {

// A block, its spectrum and its filter's should fit in L2 together.
constexpr int64_t kMaxBlockBytes = 512 << 10;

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
    take_route(plan_.shared_spectra ? "convolve: shared spectra"
               : plan_.parts == 1   ? "convolve: summing"
                                    : "convolve: summing in parts");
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
  static constexpr int kCount = kVectorBytes / sizeof(T);
  using Transform = BlockFft<T, Width == 1>;
  using Slot = typename Transform::Slot;
  using Point = typename Transform::Point;
  using Lines = WindowedLines<T, kCount, Width>;

  struct Buffers {
    Slot* block;
    Point *spectrum, *filter, *sum;
  };

  static ConvolveLimits limits(const Threads& threads) {
    ConvolveLimits limits{{}, INT32_MAX, kCount, 0};
    for (int power = 8; power * 4 * Width * sizeof(Slot) <= kMaxBlockBytes; power *= 2) {
      limits.sizes.insert(limits.sizes.end(), {4 * power, 5 * power, 6 * power});
    }
    limits.sizes.resize(limits.sizes.size() - 2);  // Those above the last power of two overflow.
    limits.busy_points = 4 * threads.workers_for(INT64_MAX) * kCount * int64_t{limits.sizes.back()};
    return limits;
  }

  // Covers `count` tasks with calls to body(buffers, begin, end), split between whole vectors.
  template <class Body>
  void for_vectors(int64_t count, int64_t transforms_each, Body&& body) const {
    constexpr int kStagger = 5;  // Keeps the buffers out of each other's cache sets.
    const int64_t pitch = transform_->length() + kStagger, share = 4 * pitch;
    const int workers =
        threads_.workers_for(kCopiesPerTransform * transforms_each * count * slots_ * sizeof(T));
    const Scratch scratch(workers * share * sizeof(Point));
    threads_.for_ranges(
        workers, ceil_div(count, kCount), [&](int worker, int64_t begin, int64_t end) {
          Point* const first = scratch.data<Point>() + worker * share;
          body(Buffers{&first->re, first + pitch, first + 2 * pitch, first + 3 * pitch},
               begin * kCount, smaller(end * kCount, count));
        });
  }

  void scale(Point* spectrum) const {
    const T factor = T(1) / transform_->length();
    for (int64_t i = 0; i < transform_->length(); ++i) spectrum[i] = spectrum[i] * factor;
  }

  Lines output_lines(T* output) const {
    return {{output, blocking_.out_length, blocking_.out_stride, false}};
  }

  Lines spectrum_lines(T* spectra) const { return {{spectra, blocking_.size, 1, false}}; }
  void aim_at_spectrum(Lines& lines, int lane, int64_t number) const {
    lines.aim(lane, number * blocking_.size, {0, 0, blocking_.size});
  }

  void transform_filters(T* spectra) const {
    for_vectors(iteration_count(plan_.filters), 1,
                [&](const Buffers& buffers, int64_t begin, int64_t end) {
                  Lines filter{blocking_.filter}, spectrum = spectrum_lines(spectra);
                  for (int64_t first = begin; first < end; first += kCount) {
                    for (int lane = 0; lane < kCount; ++lane) {
                      const Offsets at = offsets_at(plan_.filters, smaller(first + lane, end - 1));
                      filter.aim(lane, at.in, blocking_.filter_window(0));
                      aim_at_spectrum(spectrum, lane, at.out);
                    }
                    filter.load(buffers.block, blocking_.size);
                    transform_->forward(buffers.block, buffers.filter);
                    scale(buffers.filter);
                    spectrum.store(&buffers.filter->re);
                  }
                });
  }

  void run_shared(T* output) const {
    const Scratch spectra(iteration_count(plan_.filters) * slots_ * sizeof(T));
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
        if (!same_filters) spectrum.load(&buffers.filter->re, blocking_.size);
        signal.load(buffers.block, blocking_.size);
        transform_->forward(buffers.block, buffers.spectrum, buffers.filter);
        out.store(buffers.block);
      }
    });
  }

  void run_summing(T* output) const {
    const int64_t tasks = plan_.tasks(), out_elements = product(problem_.out_shape);
    for_vectors(
        tasks * plan_.parts, 2 * plan_.terms_per_part,
        [&](const Buffers& buffers, int64_t begin, int64_t end) {
          Lines signal{blocking_.signal, blocking_.period}, filter{blocking_.filter},
              out = output_lines(output);
          for (int64_t first = begin; first < end; first += kCount) {
            std::fill_n(buffers.sum, transform_->length(), Point{});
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
                out.aim(lane, data.out + part * out_elements, blocking_.output_window(block));
              }
              filter.load(buffers.block, blocking_.size);
              transform_->forward(buffers.block, buffers.filter);
              signal.load(buffers.block, blocking_.size);
              transform_->forward(buffers.block, buffers.spectrum);
              for (int64_t i = 0; i < transform_->length(); ++i) {
                buffers.sum[i] = buffers.sum[i] + (buffers.spectrum[i] * buffers.filter[i]).conj();
              }
            }
            scale(buffers.sum);
            transform_->inverse(buffers.sum, buffers.block);
            out.store(buffers.block);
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
