#include <algorithm>

#include "common/base/routes.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/lines/ducc.h"
#include "cpu/kernels/lines/line_pass.h"
#include "cpu/kernels/lines/passes.h"

namespace jaxops::JAXOPS_ISA {
namespace {

// Cosine and sine transforms of buffered lines, as `run_line_pass` takes them.
template <class T, int Lanes, class Plan>
class DctLines {
 public:
  DctLines(const FftPass& pass, const DctKind& kind)
      : pass_(pass), kind_(kind), plan_(cached_plan<Plan>(pass.axes[0].length, false)) {}

  int64_t buffer_slots() const { return pass_.axes[0].length; }
  int64_t work_slots() const { return plan_->bufsize(); }
  int64_t load_slot() const { return 0; }
  bool uses_workers() const { return pass_.axes[0].length > 2 * kMinThreadedLength; }

  T* operator()(T* buffer, T* work, int64_t, int workers) const {
    const FftAxis& axis = pass_.axes[0];
    Slot* slots = reinterpret_cast<Slot*>(buffer);
    std::fill(slots + axis.in_extent, slots + axis.length, Slot(0));
    weigh(slots, kind_.in_edges);
    slots =
        plan_->exec(slots, reinterpret_cast<Slot*>(work), static_cast<T>(pass_.store_weights.ends),
                    false, kind_.type, !kind_.sine, workers);
    weigh(slots, kind_.out_edges);
    return reinterpret_cast<T*>(slots);
  }

 private:
  using Slot = SlotOf<T, Lanes>;

  void weigh(Slot* slots, const Edges& edges) const {
    slots[0] *= static_cast<T>(edges.first);
    slots[pass_.axes[0].length - 1] *= static_cast<T>(edges.last);
  }

  const FftPass& pass_;
  const DctKind& kind_;
  std::shared_ptr<const Plan> plan_;
};

template <class T, class Plan>
void run_with(const FftPass& pass, const DctKind& kind, const T* in, T* out,
              const Threads& threads) {
  with_lanes<T>(pass, threads, [&](auto lanes) {
    run_line_pass<T, lanes.value>(pass, DctLines<T, lanes.value, Plan>(pass, kind), in, out,
                                  threads);
  });
}

template <class T>
void run(const Dct& problem, const Threads& threads) {
  namespace plans = ducc::detail_fft;
  const DctKind& kind = problem.kind;
  take_route(kind.type == 4 ? "dct: type 4" : kind.type == 1 ? "dct: type 1" : "dct: type 2 or 3");
  const auto run_pass = kind.type == 4   ? run_with<T, plans::T_dcst4<T>>
                        : kind.type != 1 ? run_with<T, plans::T_dcst23<T>>
                        : kind.sine      ? run_with<T, plans::T_dst1<T>>
                                         : run_with<T, plans::T_dct1<T>>;
  run_passes<T>(problem.layout, threads,
                [&](const FftPass& pass, const T* in, T* out, const Threads& pool) {
                  run_pass(pass, kind, in, out, pool);
                });
}

}  // namespace

void dct(const Dct& problem, const Threads& threads) {
  problem.layout.double_precision ? run<double>(problem, threads) : run<float>(problem, threads);
}

}  // namespace jaxops::JAXOPS_ISA
