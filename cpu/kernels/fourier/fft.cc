// Fourier transforms. Each kind of pass is a Load, a core and a Store, put together here.
//
// The scale always comes last. Scaling a small spectrum down before its transform would make
// its points subnormal, and so less precise than the result that they add up to.
#include "common/base/routes.h"
#include "cpu/kernels/cores/fourier_cores.h"
#include "cpu/kernels/fourier/axis_pass.h"
#include "cpu/kernels/fourier/direct_pass.h"
#include "cpu/kernels/fourier/run_plan.h"
#include "cpu/kernels/fourier/split_twiddles.h"
#include "cpu/kernels/kernels.h"

namespace jaxops::JAXOPS_ISA {
namespace {

template <class T>
auto complex_load(const AxisPass<T>& pass) {
  return pass.load(only_if(pass.planned.real_input, PromoteToComplex{}), Pad{2 * pass.length()});
}

template <int Lanes, class T>
void run_complex(const AxisPass<T>& pass, bool inverse) {
  pass.template run<Lanes>(
      complex_load(pass),
      ComplexCore<T, Lanes>(pass.length(), inverse, pass.planned.store_weights.ends),
      pass.store(only_if(pass.planned.real_output, KeepRealPart{})));
}

template <int Lanes, class T>
void run_real(const AxisPass<T>& pass, bool inverse) {
  const FftPass& planned = pass.planned;
  const int64_t length = pass.length();
  const bool to_half = planned.kind == FftKind::kRealToHalf;
  pass.template run<Lanes>(
      pass.load(Pad{to_half ? length : half_spectrum_size(length)}),
      RealCore<T, Lanes>(length, to_half, half_spectrum_factors(planned, inverse),
                         to_half ? 1 : planned.store_weights.ends),
      pass.store());
}

template <class T>
void run_split(const AxisPass<T>& pass, bool inverse) {
  take_route("fft: split");
  const SplitPass split = split_pass(pass.planned);
  const Scratch packed(pass.planned.packed_elements() * 2 * sizeof(T));
  T* const between = pass.planned.pack ? packed.data<T>() : pass.out;
  const AxisPass<T> first{split.first, pass.in, between, pass.threads};
  const SplitTwiddles<T> twiddles(split, inverse);
  first.template run<kLanes<T>>(complex_load(first), ComplexCore<T, kLanes<T>>(split.rows, inverse),
                                first.store(std::cref(twiddles)));
  const AxisPass<T> second{split.second, between, pass.out, pass.threads};
  if (!run_directly(second, inverse)) run_complex<kLanes<T>>(second, inverse);
}

template <class T>
void run(const Fft& problem, const Threads& threads) {
  run_plan<T>(problem, threads, [inverse = problem.inverse](const AxisPass<T>& pass) {
    if (run_directly(pass, inverse)) return;
    if (pass.planned.engine == FftEngine::kSplit) return run_split(pass, inverse);
    with_lanes(pass, pass.planned.core_length(), [&](auto lanes) {
      pass.planned.kind == FftKind::kComplex ? run_complex<lanes.value>(pass, inverse)
                                             : run_real<lanes.value>(pass, inverse);
    });
  });
}

}  // namespace

void fft(const Fft& problem, const Threads& threads) {
  problem.double_precision ? run<double>(problem, threads) : run<float>(problem, threads);
}

}  // namespace jaxops::JAXOPS_ISA
