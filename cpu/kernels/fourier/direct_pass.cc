#include "cpu/kernels/fourier/direct_pass.h"

#include "cpu/kernels/cores/real/real_fft.h"
#include "cpu/kernels/lines/plan_cache.h"

namespace jaxops::JAXOPS_ISA {
namespace {

template <class T>
int64_t line_bytes(const FftPass& pass) {
  return pass.core_length() * sizeof(Complex<T>);
}

template <class T>
int64_t bytes_of(const FftPass& pass) {
  return pass.lines() * line_bytes<T>(pass);
}

template <class T>
double buffer_occupancy(const FftPass& pass) {
  return static_cast<double>(pass.lines()) / round_up(pass.lines(), kLanes<T>);
}

// Returns the loops over the pass's lines, with strides in real numbers.
std::vector<Loop> loops_of(const FftPass& pass) {
  return scaled(pass.batch, pass.real_input ? 1 : 2, pass.real_output ? 1 : 2);
}

template <class T>
int workers_for(const FftPass& pass, const Threads& threads) {
  return threads.workers_for(cpu_tuning::kCopiesPerTransform * bytes_of<T>(pass));
}

// Returns a pass that calls body(in, out, number, has_next, work, threads) for each iteration of
// `loops`, whose strides count real numbers. `has_next` says whether the following iteration is
// worth prefetching.
template <class T, class Body>
PreparedPass<T> for_each_place(const FftPass& pass, std::vector<Loop> loops, int workers,
                               int64_t work_size, Body body) {
  const int64_t count = iteration_count(loops), bytes = bytes_of<T>(pass);
  return [=, loops = std::move(loops)](const T* in, T* out, const Threads& threads) {
    const Scratch work(smaller(workers, count) * work_size * sizeof(Points<T>));
    const bool is_cached = threads.keep_in_cache(bytes);
    threads.for_ranges(workers, count, [&](int worker, int64_t begin, int64_t end) {
      LoopCursor cursor(loops, begin);
      for (int64_t number = begin; number < end; ++number) {
        Offsets place[1];
        cursor.take(1, place);
        body(in + place->in, out + place->out, number, number + 1 < end || !is_cached,
             work.data<Points<T>>() + worker * work_size, threads);
      }
    });
  };
}

template <class T>
PreparedPass<T> prepare_columns(const FftPass& planned, bool inverse, const Threads& threads) {
  cover("fft: direct columns");
  const FftAxis axis = planned.axes[0];
  const auto fft = cached_plan<ColumnFft<T>>(axis.length);
  const int workers = workers_for<T>(planned, threads);
  ColumnPanels<T> panels =
      column_panels_for<T>(planned.batch[0].size, axis.length, bytes_of<T>(planned));
  panels.width = std::clamp<int64_t>(planned.lines() / kLanes<T> / workers, 1, panels.width);
  std::vector<Loop> loops = loops_of(planned);
  const int64_t count = panels.count(), step = panels.step();
  loops[0] = {count, step, step};
  const T scale = planned.store_weights.ends;
  return for_each_place<T>(
      planned, std::move(loops), workers, fft->work_size(panels.widest()),
      [=](const T* in, T* out, int64_t number, bool has_next, Points<T>* work, const Threads&) {
        const int64_t ahead = has_next ? step : 0;
        const auto [begin, end] = panels[number % count];
        fft->run({in, 2 * axis.in_stride, kInterleaved, ahead},
                 {out, 2 * axis.out_stride, kInterleaved, ahead}, end - begin, inverse, scale,
                 work);
      });
}

// Whether the rows are faster in a buffer, one in each lane, than one at a time with the fraction
// `row_occupancy` of the lanes at work.
template <class T>
bool prefers_buffer(const FftPass& pass, double row_occupancy) {
  using namespace cpu_tuning;
  const int64_t bytes = pass.core_length() * sizeof(Points<T>);
  if (bytes > kMaxBufferedRowBytes) return false;
  const double margin = bytes <= kMaxShortRowBufferBytes ? kMinShortRowOccupancy : kMinRowOccupancy;
  return row_occupancy < margin * buffer_occupancy<T>(pass);
}

// Prepares a pass that transforms rows one at a time, or returns an empty one if a buffer is
// faster. `arguments` go to the plan's run(), after the arrays.
template <class T, class Plan, class... Arguments>
PreparedPass<T> prepare_rows(const FftPass& planned, const Threads& threads,
                             std::shared_ptr<const Plan> plan, Arguments... arguments) {
  const int64_t lines = planned.lines();
  if (prefers_buffer<T>(planned, plan->occupancy())) return {};
  cover("fft: direct rows");
  const int workers = workers_for<T>(planned, threads);
  const bool is_shared =
      lines < workers || line_bytes<T>(planned) >= cpu_tuning::kMinSharedLineBytes;
  const auto loops = loops_of(planned);
  const Offsets next_row = offsets_at(loops, 1);
  return for_each_place<T>(
      planned, loops, is_shared ? 1 : workers, plan->work_size(planned.source == planned.target),
      [=](const T* in, T* out, int64_t, bool has_next, Points<T>* work, const Threads& threads) {
        plan->run(in, out, arguments...,
                  {work, threads, is_shared ? workers : 1, has_next ? next_row : Offsets{}});
      });
}

// Whether the rows are fastest as packed rows, which keep the fraction `occupancy` of the lanes at
// work when every subvector has a row.
template <class T>
bool prefers_packed_rows(const FftPass& pass, double occupancy) {
  using namespace cpu_tuning;
  const int64_t rows = pass.batch.empty() ? 1 : pass.batch[0].size;
  const int64_t groups = rows / kPackedRows + rows % kPackedRows;
  // The best alternative is single rows if each fills its vectors, and otherwise a buffer of rows.
  const double rival = RowFft<T>::takes(pass.core_length()) ? 1 : buffer_occupancy<T>(pass);
  const double margin = kPackedRows > 2 ? kMinWidePackedRowsOccupancy : kMinPackedRowsOccupancy;
  return occupancy * rows / (groups * kPackedRows) >= margin * rival;
}

template <class T>
bool has_size_for_packed_rows(const FftPass& pass) {
  using namespace cpu_tuning;
  const int64_t least =
      pass.kind == FftKind::kComplex ? kMinPackedRowBytes : kMinRealPackedRowBytes;
  return (kPackedRows > 2 || line_bytes<T>(pass) >= least) &&
         line_bytes<T>(pass) <= kMaxPackedRowBytes;
}

// Prepares a pass on packed rows, or returns an empty one if another way is faster. Leftover rows
// run one at a time. `arguments` go to the plan's run(), after the arrays.
template <class T, class Plan, class... Arguments>
PreparedPass<T> prepare_packed_rows(const FftPass& planned, const Threads& threads,
                                    std::shared_ptr<const Plan> plan, Arguments... arguments) {
  if (!prefers_packed_rows<T>(planned, plan->occupancy())) return {};
  cover(planned.kind == FftKind::kComplex ? "packed rows: complex" : "packed rows: real");
  std::vector<Loop> loops = loops_of(planned);
  if (loops.empty()) loops.push_back({1, 0, 0});
  const Loop rows = loops[0];
  const Offsets next{kPackedRows * rows.in_stride, kPackedRows * rows.out_stride};
  const int64_t full = rows.size / kPackedRows, count = ceil_div(rows.size, kPackedRows);
  loops[0] = {count, next.in, next.out};
  // Prefetching large packed rows crowds L1, but that costs far less than waiting for rows from
  // beyond L2.
  const bool prefetches =
      kPackedRows * line_bytes<T>(planned) <= cpu_tuning::kMaxPrefetchedPackedRowsBytes ||
      !threads.keep_in_cache(bytes_of<T>(planned));
  return for_each_place<T>(
      planned, std::move(loops), workers_for<T>(planned, threads), plan->work_size(),
      [=](const T* in, T* out, int64_t number, bool has_next, Points<T>* work, const Threads&) {
        const T* const cached = reinterpret_cast<T*>(work);
        if (full == count || number % count < full) {
          return plan->run({in,
                            out,
                            {rows.in_stride, rows.out_stride},
                            prefetches && has_next ? in + next.in : cached,
                            prefetches ? out : cached},
                           arguments..., work);
        }
        for (int64_t row = 0; row < rows.size % kPackedRows; ++row) {
          plan->run(
              {in + row * rows.in_stride, out + row * rows.out_stride, {0, 0}, cached, cached},
              arguments..., work);
        }
      });
}

template <class T>
PreparedPass<T> prepare_contiguous(const FftPass& planned, bool inverse, const Threads& threads) {
  const int64_t length = planned.axes[0].length;
  const bool is_complex = planned.kind == FftKind::kComplex,
             to_half = planned.kind == FftKind::kRealToHalf;
  const T scale = planned.store_weights.ends;
  const HalfSpectrumFactors factors = half_spectrum_factors(planned, inverse);
  if constexpr (kPackedRows > 1) {
    if (has_size_for_packed_rows<T>(planned) && can_pack_rows<T>(planned.kind, length)) {
      const PreparedPass<T> packed =
          is_complex ? prepare_packed_rows<T>(planned, threads,
                                              cached_plan<PackedRowsFft<T>>(length, inverse), scale)
                     : prepare_packed_rows<T>(planned, threads,
                                              cached_plan<RealPackedRowsFft<T>>(length, to_half),
                                              factors, scale);
      if (packed) return packed;
    }
  }
  if (method_for_row<T>(planned.core_length()) != Method::kStages) return {};
  return is_complex
             ? prepare_rows<T>(planned, threads, cached_plan<RowFft<T>>(length, inverse), scale)
             : prepare_rows<T>(planned, threads, cached_plan<RealRowFft<T>>(length, to_half),
                               factors, scale);
}

}  // namespace

template <class T>
PreparedPass<T> prepare_direct(const FftPass& planned, bool inverse, const Threads& threads) {
  const FftAxis& axis = planned.axes[0];
  const bool is_complex = planned.kind == FftKind::kComplex;
  if (axis.in_extent != planned.in_points(0) || axis.out_extent != planned.out_points(0) ||
      (is_complex ? planned.real_input || planned.real_output : axis.length % 2 == 1)) {
    return {};
  }
  if (planned.has_contiguous_lines()) return prepare_contiguous<T>(planned, inverse, threads);
  if (!is_complex || axis.length > cpu_tuning::kMaxCachedLength || planned.batch.empty()) return {};
  const auto [columns, in_step, out_step] = planned.batch[0];
  if (columns < kLanes<T> || in_step != 1 || out_step != 1 ||
      method_for_columns(axis.length) != Method::kStages)
    return {};
  return prepare_columns<T>(planned, inverse, threads);
}

template PreparedPass<float> prepare_direct(const FftPass&, bool, const Threads&);
template PreparedPass<double> prepare_direct(const FftPass&, bool, const Threads&);

}  // namespace jaxops::JAXOPS_ISA
