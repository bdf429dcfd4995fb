// Cosine and sine transforms. The core is the unnormalised transform of one type. Every norm, and
// every transpose that a derivative needs, is that core between factors on the first and last
// points of a line, and then a scale.
#include "common/base/coverage.h"
#include "cpu/kernels/cores/dct_core.h"
#include "cpu/kernels/fourier/axis_pass.h"
#include "cpu/kernels/fourier/run_plan.h"
#include "cpu/kernels/kernels.h"

namespace jaxops::JAXOPS_ISA {
namespace {

struct WeighEdges {
  Edges edges;

  template <class Buffer>
  void operator()(Buffer& buffer) const {
    buffer.data[0] *= static_cast<typename Buffer::Real>(edges.first);
    buffer.data[buffer.size - 1] *= static_cast<typename Buffer::Real>(edges.last);
  }
};

template <class T>
void run(const Dct& problem, const Threads& threads) {
  const DctKind& kind = problem.kind;
  cover(kind.type == 4 ? "dct: type 4" : kind.type == 1 ? "dct: type 1" : "dct: type 2 or 3");
  const auto prepare = [&kind](const FftPass& planned, const Threads& threads) {
    const int64_t length = planned.axes[0].length;
    const int64_t points = core_length_of(fourier_length(length, kind), kind.type != 4);
    return with_lanes<T>(planned, points, threads, [&](auto lanes) {
      constexpr int kCount = decltype(lanes)::value;
      const DctCore<T, kCount> core(length, kind, planned.store_weights.ends);
      return prepared<T>(planned, [core, kind](const AxisPass<T>& pass) {
        pass.template run<kCount>(pass.load(Pad{pass.length()}, WeighEdges{kind.in_edges}), core,
                                  pass.store(WeighEdges{kind.out_edges}));
      });
    });
  };
  run_plan<T>(problem.layout, threads,
              {prepare,
               {double(kind.type), double(kind.sine), kind.in_edges.first, kind.in_edges.last,
                kind.out_edges.first, kind.out_edges.last}});
}

}  // namespace

void dct(const Dct& problem, const Threads& threads) {
  problem.layout.double_precision ? run<double>(problem, threads) : run<float>(problem, threads);
}

}  // namespace jaxops::JAXOPS_ISA
