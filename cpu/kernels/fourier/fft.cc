// Fourier transforms. Each kind of pass is a Load, a core and a Store, put together here.
//
// The scale always comes last. Scaling a small spectrum down before its transform would make
// its points subnormal, and so less precise than the result that they add up to.
#include "common/base/coverage.h"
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

template <class T, int Lanes>
PreparedPass<T> prepare_complex(const FftPass& planned, bool inverse) {
  const ComplexCore<T, Lanes> core(planned.axes[0].length, inverse, planned.store_weights.ends);
  return prepared<T>(planned, [core](const AxisPass<T>& pass) {
    pass.template run<Lanes>(complex_load(pass), core,
                             pass.store(only_if(pass.planned.real_output, KeepRealPart{})));
  });
}

template <class T, int Lanes>
PreparedPass<T> prepare_real(const FftPass& planned, bool inverse) {
  const int64_t length = planned.axes[0].length;
  const bool to_half = planned.kind == FftKind::kRealToHalf;
  const RealCore<T, Lanes> core(length, to_half, half_spectrum_factors(planned, inverse),
                                to_half ? 1 : planned.store_weights.ends);
  const Pad pad{to_half ? length : half_spectrum_size(length)};
  return prepared<T>(planned, [core, pad](const AxisPass<T>& pass) {
    pass.template run<Lanes>(pass.load(pad), core, pass.store());
  });
}

template <class T>
PreparedPass<T> prepare_split(const FftPass& planned, bool inverse, const Threads& threads) {
  cover("fft: split");
  SplitPass split = split_pass(planned);
  // The loops are merged again, since the split's rows may continue the array's own columns, and
  // together they fill more vectors.
  for (const Loop& loop : std::exchange(split.second.batch, {}))
    add_outer_loop(split.second.batch, loop);
  const PreparedPass<T> first = prepared<T>(
      split.first, [core = ComplexCore<T, kLanes<T>>(split.rows, inverse),
                    twiddles = SplitTwiddles<T>(split, inverse)](const AxisPass<T>& pass) {
        pass.template run<kLanes<T>>(complex_load(pass), core, pass.store(std::cref(twiddles)));
      });
  PreparedPass<T> second = prepare_direct<T>(split.second, inverse, threads);
  if (!second) second = prepare_complex<T, kLanes<T>>(split.second, inverse);
  return prepared<T>(planned, [first, second](const AxisPass<T>& pass) {
    const Scratch packed(pass.planned.packed_elements() * 2 * sizeof(T));
    T* const between = pass.planned.pack ? packed.data<T>() : pass.out;
    first(pass.in, between, pass.threads);
    second(between, pass.out, pass.threads);
  });
}

template <class T>
void run(const Fft& problem, const Threads& threads) {
  const auto prepare = [inverse = problem.inverse](const FftPass& planned, const Threads& threads) {
    if (planned.is_split_for_workers) {
      FftPass split = planned;
      split.engine = FftEngine::kSplit, split.pack = split.source == split.target;
      return prepare_split<T>(split, inverse, threads);
    }
    if (PreparedPass<T> direct = prepare_direct<T>(planned, inverse, threads)) return direct;
    if (planned.engine == FftEngine::kSplit) return prepare_split<T>(planned, inverse, threads);
    return with_lanes<T>(planned, planned.core_length(), threads, [&](auto lanes) {
      return planned.kind == FftKind::kComplex ? prepare_complex<T, lanes.value>(planned, inverse)
                                               : prepare_real<T, lanes.value>(planned, inverse);
    });
  };
  run_plan<T>(problem, threads, {prepare});
}

}  // namespace

void fft(const Fft& problem, const Threads& threads) {
  problem.double_precision ? run<double>(problem, threads) : run<float>(problem, threads);
}

}  // namespace jaxops::JAXOPS_ISA
