// Fourier transforms. Each kind of pass is a Load, a core and a Store, put together here.
//
// The scale always belongs to a Store. Scaling a small spectrum down before its transform would
// make its points subnormal, and so less precise than the result that they add up to.
#include "common/base/routes.h"
#include "cpu/kernels/fourier/axis_pass.h"
#include "cpu/kernels/fourier/cores.h"
#include "cpu/kernels/fourier/half_spectrum.h"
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
  take_route("fft: complex");
  pass.template run<Lanes>(complex_load(pass), ComplexCore<T, Lanes>(pass.length(), inverse),
                           pass.store(only_if(pass.planned.real_output, KeepRealPart{}),
                                      Scale{pass.planned.store_weights.ends}));
}

// The real core has one sign of the exponent for each direction. Conjugation gives the other.
template <int Lanes, class T>
void run_real(const AxisPass<T>& pass, bool inverse) {
  take_route("fft: real");
  const FftPass& planned = pass.planned;
  const int64_t length = pass.length();
  const bool to_half = planned.kind == FftKind::kRealToHalf;
  const RealCore<T, Lanes> core(length, to_half);
  if (to_half) {
    pass.template run<Lanes>(pass.load(Pad{length}), core,
                             pass.store(WeighHalfSpectrum{length, planned.store_weights, inverse}));
  } else {
    pass.template run<Lanes>(pass.load(Pad{half_spectrum_size(length)},
                                       WeighHalfSpectrum{length, planned.load_weights, !inverse}),
                             core, pass.store(Scale{planned.store_weights.ends}));
  }
}

// Real lines of odd length, one at a time, through the complex core.
template <class T>
void run_real_as_complex(const AxisPass<T>& pass, bool inverse) {
  take_route("fft: real as complex");
  const FftPass& planned = pass.planned;
  const int64_t length = pass.length();
  const ComplexCore<T, 1> core(length, inverse);
  if (planned.kind == FftKind::kRealToHalf) {
    pass.template run<1>(complex_load(pass), core,
                         pass.store(Crop{half_spectrum_size(length)}, MakeDcReal{},
                                    WeighHalfSpectrum{length, planned.store_weights}));
  } else {
    // Each missing point would add as much to the real part as its mirror image does.
    const Weights doubled{planned.load_weights.ends, 2 * planned.load_weights.interior};
    pass.template run<1>(
        pass.load(Pad{2 * length}, MakeDcReal{}, WeighHalfSpectrum{length, doubled}), core,
        pass.store(KeepRealPart{}, Scale{planned.store_weights.ends}));
  }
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
  run_complex<kLanes<T>>(AxisPass<T>{split.second, between, pass.out, pass.threads}, inverse);
}

template <class T>
void run(const Fft& problem, const Threads& threads) {
  run_plan<T>(problem, threads, [inverse = problem.inverse](const AxisPass<T>& pass) {
    if (pass.planned.engine == FftEngine::kSplit) return run_split(pass, inverse);
    with_lanes(pass, [&](auto lanes) {
      if (pass.planned.kind == FftKind::kComplex) return run_complex<lanes.value>(pass, inverse);
      // ducc0 neither vectorises nor threads a single real line of odd length. It does both for a
      // complex one, which is therefore faster despite being twice the work.
      const bool as_complex = lanes.value == 1 && pass.length() % 2 == 1 &&
                              pass.length() > cpu_tuning::kMinThreadedLength;
      as_complex ? run_real_as_complex(pass, inverse) : run_real<lanes.value>(pass, inverse);
    });
  });
}

}  // namespace

void fft(const Fft& problem, const Threads& threads) {
  problem.double_precision ? run<double>(problem, threads) : run<float>(problem, threads);
}

}  // namespace jaxops::JAXOPS_ISA
