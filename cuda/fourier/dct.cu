// Plans cosine and sine transforms, with one pass for each axis. If the complex FFT at a pass's
// core fits in shared memory, the pass runs in the line kernel. A longer core is planned as a
// Fourier transform of its own, between two copies that use the same Load and Store.
#include <cmath>

#include "cuda/device/load_store/box_lines.cuh"
#include "cuda/device/load_store/dct_lines.cuh"
#include "cuda/fourier/copy_launch.cuh"
#include "cuda/fourier/line_launch.cuh"
#include "cuda/fourier/passes.h"
#include "cuda/fourier/roots.h"
#include "cuda/runtime/planners.h"

namespace jaxops {
namespace {

// The kernels compute indices up to four times the length in 32 bits.
constexpr int64_t kMaxLength = 1 << 29;

Variant variant_of(const DctKind& kind, int64_t length) {
  return static_cast<Variant>(2 * (kind.type - 1) + (kind.type == 1 ? kind.sine : length % 2));
}

int64_t core_length(Variant variant, int64_t length) {
  switch (variant) {
    case Variant::kCosine1:
      return length - 1;
    case Variant::kSine1:
      return length + 1;
    case Variant::kOdd2:
    case Variant::kOdd3:
      return length;
    case Variant::kOdd4:
      return 2 * length;
    default:
      return length / 2;
  }
}

template <class T>
class DctPlanner {
 public:
  DctPlanner(Plan& plan, const FftPass& pass, const DctKind& kind, Address input, Address output)
      : plan_(plan),
        pass_(pass),
        length_(pass.axes[0].length),
        variant_(variant_of(kind, length_)),
        core_(core_length(variant_, length_)) {
    require(length_ <= kMaxLength, "lengths on CUDA must be at most ", kMaxLength, ", got ",
            length_);
    twiddles_ =
        roots((variant_ == Variant::kEven4 ? 2 : 4) * length_, kind.type == 1 ? 1 : length_);
    half_twiddles_ = roots(2 * core_, smaller(core_, length_ + 1));
    const bool mirrors_input = kind.sine && kind.type >= 3,
               mirrors_output = kind.sine && kind.type == 2;
    const FftAxis& axis = pass.axes[0];
    in_ = view_of({input, &Loop::in_stride, axis.in_stride, axis.in_extent, kind.in_edges, 1,
                   mirrors_input, mirrors_output});
    out_ = view_of({output, &Loop::out_stride, axis.out_stride, axis.out_extent, kind.out_edges,
                    pass.store_weights.ends, mirrors_output, mirrors_input});
  }

  void add_steps(const Device& device) const {
    const bool fits = device.holds_line(core_, sizeof(T)) &&
                      (core_ <= cuda_tuning::kMaxStridedLength || pass_.inner_lines() == 1);
    cover(fits ? "dct: fused" : "dct: around an FFT");
    if (fits) return add_fused();
    pass_.lines() * core_ < INT32_MAX - cuda_tuning::kMoveThreads ? add_around_fft<int32_t>()
                                                                  : add_around_fft<int64_t>();
  }

 private:
  static constexpr bool kDouble = sizeof(T) == 8;

  struct Side {
    Address address;
    int64_t Loop::* batch_stride;
    int64_t stride, extent;
    Edges edges;
    double scale;
    bool reversed, alternating;
  };

  const Complex<T>* roots(int64_t order, int64_t count) const {
    return reinterpret_cast<const Complex<T>*>(
        plan_.keep(Roots::get(order, count, kDouble)).memory.get());
  }

  DctView<T> view_of(const Side& side) const {
    Edges edges = side.edges;
    if (length_ == 1) edges.first = edges.last = edges.first * edges.last;
    if (side.reversed) std::swap(edges.first, edges.last);
    const int64_t step = side.stride * sizeof(T), count = smaller(side.extent, length_);
    const double even = side.scale, odd = side.alternating ? -even : even;
    return {side.address,
            side.reversed ? (length_ - 1) * step : 0,
            side.reversed ? -step : step,
            static_cast<int>(side.reversed ? length_ - count : 0),
            static_cast<int>(count),
            {static_cast<T>(even), static_cast<T>(odd)},
            static_cast<T>(edges.first * even),
            static_cast<T>(edges.last * (length_ % 2 == 0 ? odd : even)),
            variant_,
            static_cast<int>(length_),
            twiddles_,
            half_twiddles_,
            origins_of<int64_t>(pass_.batch, side.batch_stride, sizeof(T))};
  }

  template <Variant Only>
  DctStore<T, Only> store() const {
    const double angle = -std::acos(-1.0) / (4 * length_);
    const FftAxis& axis = pass_.axes[0];
    const int64_t step = axis.out_stride * sizeof(T);
    return {out_,
            {static_cast<T>(std::cos(angle)), static_cast<T>(std::sin(angle))},
            {length_ * step, step, axis.out_extent - length_, 1}};
  }

  template <Variant Only>
  void add_transform(const LineBatch& batch) const {
    using namespace cuda_tuning;
    const auto add = [&](const auto& geometry) {
      add_line_pass<T>(plan_, batch, geometry,
                       transform_pass<T>(batch, DctLoad<T, Only>{in_}, store<Only>()));
    };
    if constexpr (Only != Variant::kAny) {
      if (with_fixed_geometry<T, kMinFixedDctBits, kMaxFixedDctBits>(batch, add)) return;
    }
    add(run_time_geometry<T>(batch));
  }

  // The two commonest variants have kernels of their own, and the others share one.
  void add_fused() const {
    const LineBatch batch =
        batch_of(pass_, plan_.keep(FftTables::get(static_cast<int>(core_), kDouble)));
    if (variant_ == Variant::kEven2) return add_transform<Variant::kEven2>(batch);
    if (variant_ == Variant::kEven3) return add_transform<Variant::kEven3>(batch);
    add_transform<Variant::kAny>(batch);
  }

  template <class Index>
  void add_around_fft() const {
    const int64_t lines = pass_.lines(), inner_lines = pass_.inner_lines();
    const Shape shape{lines / inner_lines, core_, inner_lines};
    const auto dense = [&] {
      std::vector<Loop> batch;
      add_outer_loop(batch, {inner_lines, 1, 0});
      add_outer_loop(batch, {shape[0], core_ * inner_lines, 0});
      return BoxView<Index>{plan_.reserve(product(shape) * sizeof(Complex<T>)),
                            /*is_real=*/false,
                            /*rank=*/1,
                            {{Divisor<Index>(core_), static_cast<Index>(core_), inner_lines}},
                            /*interior_end=*/0,
                            origins_of<Index>(batch, &Loop::in_stride)};
    };
    const BoxStore<T, Index> before{dense(), 1, 1, 1};
    const BoxLoad<T, Index> after{dense(), /*makes_hermitian=*/false};
    const Fft core{nullptr,
                   nullptr,
                   shape,
                   shape,
                   /*axes=*/{1},
                   /*lengths=*/{core_},
                   FftKind::kComplex,
                   /*real_input=*/false,
                   /*real_output=*/false,
                   kDouble,
                   /*inverse=*/false,
                   /*scale=*/1,
                   /*interior_weight=*/1};
    // These Loads and Stores wait for each value that they read, so a thread takes just one point,
    // and more threads hide the waits.
    using Geometry = InOrder<Index, 1>;
    add_copy<T, Geometry>(plan_, DctLoad<T>{in_}, before, lines, core_, inner_lines);
    jaxops::add_steps(plan_, core, before.view.address, after.view.address);
    add_copy<T, Geometry>(plan_, after, store<Variant::kAny>(), lines, core_, inner_lines);
  }

  Plan& plan_;
  const FftPass& pass_;
  const int64_t length_;
  const Variant variant_;
  const int64_t core_;
  const Complex<T>*twiddles_, *half_twiddles_;
  DctView<T> in_, out_;
};

}  // namespace

void add_steps(Plan& plan, const Dct& problem) {
  const Fft& layout = problem.layout;
  const Device device = describe_device();
  const FftPlan passes = plan_fft(layout, device);
  const FftAddresses addresses{Address{Buffer::kOperand}, Address{Buffer::kResult},
                               plan.reserve(passes.temporary_elements * 2 * layout.real_size())};
  for (const FftPass& pass : passes.passes) {
    const Address input = addresses[pass.source], output = addresses[pass.target];
    plan.borrow_workspace([&] {
      layout.double_precision
          ? DctPlanner<double>(plan, pass, problem.kind, input, output).add_steps(device)
          : DctPlanner<float>(plan, pass, problem.kind, input, output).add_steps(device);
    });
  }
}

}  // namespace jaxops
