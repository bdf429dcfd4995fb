#include "cpu/kernels/fourier/direct_pass.h"

#include "cpu/kernels/cores/real_fft.h"
#include "cpu/kernels/lines/plan_cache.h"

namespace jaxops::JAXOPS_ISA {
namespace {

template <class T>
int64_t bytes_of(const FftPass& pass) {
  return pass.lines() * pass.core_length() * sizeof(Complex<T>);
}

template <class T>
int workers_for(const AxisPass<T>& pass) {
  return pass.threads.workers_for(cpu_tuning::kCopiesPerTransform * bytes_of<T>(pass.planned));
}

// Calls body(in, out, number, work) for each iteration of `loops`, whose strides count real
// numbers.
template <class T, class Body>
void for_each_place(const AxisPass<T>& pass, const std::vector<Loop>& loops, int workers,
                    int64_t work_size, const Body& body) {
  const int64_t count = iteration_count(loops);
  const Scratch work(smaller(workers, count) * work_size * sizeof(Points<T>));
  pass.threads.for_ranges(workers, count, [&](int worker, int64_t begin, int64_t end) {
    LoopCursor cursor(loops, begin);
    for (int64_t number = begin; number < end; ++number) {
      Offsets place[1];
      cursor.take(1, place);
      body(pass.in + place->in, pass.out + place->out, number,
           work.data<Points<T>>() + worker * work_size);
    }
  });
}

template <class T>
void run_columns(const AxisPass<T>& pass, bool inverse) {
  take_route("fft: direct columns");
  const FftPass& planned = pass.planned;
  const FftAxis& axis = planned.axes[0];
  const auto fft = cached_plan<ColumnFft<T>>(axis.length);
  const int workers = workers_for(pass);
  Strips<T> strips = strips_for<T>(planned.batch[0].size, axis.length, bytes_of<T>(planned));
  strips.width = std::clamp<int64_t>(planned.lines() / kLanes<T> / workers, 1, strips.width);
  std::vector<Loop> loops = scaled(planned.batch, 2, 2);
  const int64_t count = strips.count(), step = strips.step();
  loops[0] = {count, step, step};
  const T scale = planned.store_weights.ends;
  for_each_place(pass, loops, workers, fft->work_size(strips.widest()),
                 [&](const T* in, T* out, int64_t number, Points<T>* work) {
                   const auto [begin, end] = strips[number % count];
                   fft->run({in, 2 * axis.in_stride, true, step},
                            {out, 2 * axis.out_stride, true, step}, end - begin, inverse, scale,
                            work);
                 });
}

// Whether the rows are better transformed side by side than alone, where they have that occupancy.
template <class T>
bool prefers_buffer(const FftPass& pass, double row_occupancy) {
  using namespace cpu_tuning;
  const int64_t bytes = pass.core_length() * sizeof(Points<T>);
  if (bytes > kMaxBufferedRowBytes) return false;
  const double occupancy = static_cast<double>(pass.lines()) / round_up(pass.lines(), kLanes<T>);
  const double margin = bytes <= kMaxShortRowBufferBytes ? kMinShortRowOccupancy : kMinRowOccupancy;
  return row_occupancy < margin * occupancy;
}

// `arguments` go to the plan's run(), after the arrays.
template <class T, class Plan, class... Arguments>
bool run_rows(const AxisPass<T>& pass, const Plan& plan, const Arguments&... arguments) {
  const FftPass& planned = pass.planned;
  const int64_t lines = planned.lines();
  if (prefers_buffer<T>(planned, plan.occupancy())) return false;
  take_route("fft: direct rows");
  const int workers = workers_for(pass);
  const bool is_shared =
      lines < workers || bytes_of<T>(planned) / lines >= cpu_tuning::kMinSharedLineBytes;
  const auto loops = scaled(planned.batch, planned.real_input ? 1 : 2, planned.real_output ? 1 : 2);
  const Offsets next_row = offsets_at(loops, 1);
  for_each_place(pass, loops, is_shared ? 1 : workers, plan.work_size(pass.in == pass.out),
                 [&](const T* in, T* out, int64_t, Points<T>* work) {
                   plan.run(in, out, arguments...,
                            {work, pass.threads, is_shared ? workers : 1, next_row});
                 });
  return true;
}

}  // namespace

template <class T>
bool run_directly(const AxisPass<T>& pass, bool inverse) {
  const FftPass& planned = pass.planned;
  const FftAxis& axis = planned.axes[0];
  const bool is_complex = planned.kind == FftKind::kComplex;
  if (axis.in_extent != planned.in_points(0) || axis.out_extent != planned.out_points(0) ||
      (is_complex ? planned.real_input || planned.real_output : axis.length % 2 == 1)) {
    return false;
  }
  if (planned.has_contiguous_lines()) {
    if (!RowFft<T>::takes(planned.core_length())) return false;
    const T scale = planned.store_weights.ends;
    if (is_complex) return run_rows(pass, *cached_plan<RowFft<T>>(axis.length, inverse), scale);
    const bool to_half = planned.kind == FftKind::kRealToHalf;
    return run_rows(pass, *cached_plan<RealRowFft<T>>(axis.length, to_half),
                    half_spectrum_factors(planned, inverse), scale);
  }
  if (!is_complex || axis.length > cpu_tuning::kMaxCachedLength || planned.batch.empty())
    return false;
  const auto [columns, in_step, out_step] = planned.batch[0];
  if (columns < kLanes<T> || in_step != 1 || out_step != 1 || !has_radices(axis.length))
    return false;
  run_columns(pass, inverse);
  return true;
}

template bool run_directly(const AxisPass<float>&, bool);
template bool run_directly(const AxisPass<double>&, bool);

}  // namespace jaxops::JAXOPS_ISA
