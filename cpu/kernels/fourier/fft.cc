#include "common/base/routes.h"
#include "cpu/kernels/fourier/fft_lines.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/lines/line_pass.h"
#include "cpu/kernels/lines/passes.h"

namespace jaxops::JAXOPS_ISA {
namespace {

template <class T, int Lanes>
void run_lines(const FftPass& pass, bool inverse, const T* in, T* out, const Threads& threads) {
  const int64_t length = pass.axes[0].length;
  // ducc0 neither vectorises nor threads a single real line of odd length, but does a complex one.
  if (pass.kind == FftKind::kComplex ||
      (Lanes == 1 && length % 2 == 1 && length > kMinThreadedLength)) {
    take_route(pass.kind == FftKind::kComplex ? "fft: complex" : "fft: real as complex");
    run_line_pass<T, Lanes>(pass, ComplexLines<T, Lanes>(pass, inverse), in, out, threads);
  } else {
    take_route("fft: real");
    run_line_pass<T, Lanes>(pass, RealLines<T, Lanes>(pass, inverse), in, out, threads);
  }
}

template <class T>
void run_split(const FftPass& pass, bool inverse, const T* in, T* out, const Threads& threads) {
  take_route("fft: split");
  const SplitPass split = split_pass(pass);
  const Scratch packed(pass.packed_elements() * 2 * sizeof(T));
  T* const between = pass.pack ? packed.data<T>() : out;
  const SplitTwiddles<T> twiddles(split, inverse);
  const ComplexLines<T, kLanes<T>> columns(split.first, inverse, &twiddles);
  run_line_pass<T, kLanes<T>>(split.first, columns, in, between, threads);
  run_lines<T, kLanes<T>>(split.second, inverse, between, out, threads);
}

template <class T>
void run(const Fft& problem, const Threads& threads) {
  const auto run_pass = [&](const FftPass& pass, const T* in, T* out, const Threads& pool) {
    if (pass.engine == FftEngine::kSplit) {
      return run_split(pass, problem.inverse, in, out, pool);
    }
    with_lanes<T>(pass, pool, [&](auto lanes) {
      run_lines<T, lanes.value>(pass, problem.inverse, in, out, pool);
    });
  };
  run_passes<T>(problem, threads, run_pass);
}

}  // namespace

void fft(const Fft& problem, const Threads& threads) {
  problem.double_precision ? run<double>(problem, threads) : run<float>(problem, threads);
}

}  // namespace jaxops::JAXOPS_ISA
