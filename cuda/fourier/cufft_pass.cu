// Plans a pass that cuFFT computes. cuFFT neither pads, crops nor scales, and takes only dense
// layouts. A pass that needs more is packed into a dense buffer before cuFFT, or unpacked from one
// after it:
//
//   input --pack--> dense --cuFFT--> dense --unpack--> output
//
// A promoted pass runs a real transform as a complex one, with whole complex lines in the dense
// buffer. A half spectrum that it outputs is cropped from their transform. One that it takes as
// input is padded with zeros, and the result is then the transform's real part.
#include <algorithm>

#include "common/base/coverage.h"
#include "cuda/device/load_store/box_lines.cuh"
#include "cuda/fourier/copy_launch.cuh"
#include "cuda/fourier/cufft_plan.h"
#include "cuda/fourier/passes.h"

namespace jaxops {
namespace {

// The source or the destination of a copy, before the integer type of its indices is chosen.
struct BoxLayout {
  Address address;
  bool is_real;
  Shape present, strides;   // Both have an entry for each axis, outermost first.
  std::vector<Loop> batch;  // Only each loop's size and `in_stride` are used.
};

FftKind cufft_kind(const FftPass& pass) {
  return pass.is_promoted() ? FftKind::kComplex : pass.kind;
}

bool is_real_side(const FftPass& pass, bool input) {
  return cufft_kind(pass) == (input ? FftKind::kRealToHalf : FftKind::kHalfToReal);
}

// Returns how many points cuFFT reads or writes along an axis.
int64_t cufft_points(const FftPass& pass, bool input, size_t axis) {
  if (pass.is_promoted()) return pass.axes[axis].length;
  return input ? pass.in_points(axis) : pass.out_points(axis);
}

// Returns the extents of cuFFT's input or output. For a transform in place, real rows are padded to
// the size of the complex ones.
Shape dense_extents(const FftPass& pass, bool input) {
  Shape extents;
  for (size_t i = 0; i < pass.axes.size(); ++i) extents.push_back(cufft_points(pass, input, i));
  if (pass.pack && pass.unpack && is_real_side(pass, input))
    extents.back() = extents.back() / 2 * 2 + 2;
  return extents;
}

// Returns the layout of the pass's own input or output.
BoxLayout outer_layout(const FftPass& pass, bool input, Address address) {
  BoxLayout layout{address, input ? pass.real_input : pass.real_output, {}, {}, {}};
  for (const FftAxis& axis : pass.axes) {
    layout.present.push_back(input ? axis.in_extent : axis.out_extent);
    layout.strides.push_back(input ? axis.in_stride : axis.out_stride);
  }
  for (const Loop& loop : pass.batch) {
    add_outer_loop(layout.batch, {loop.size, input ? loop.in_stride : loop.out_stride, 0});
  }
  return layout;
}

// Returns the layout of cuFFT's input or output in the dense buffer.
BoxLayout dense_layout(const FftPass& pass, bool input, Address address) {
  const Shape extents = dense_extents(pass, input);
  BoxLayout layout{address,
                   is_real_side(pass, input),
                   {},
                   row_major_strides(extents),
                   {{pass.lines(), product(extents), 0}}};
  for (size_t i = 0; i < pass.axes.size(); ++i) {
    layout.present.push_back(input ? cufft_points(pass, input, i) : pass.out_points(i));
  }
  return layout;
}

struct BoxCopy {
  BoxLayout from, to;  // The copy fills every point that is present in `to`.
  Weights weights;
  int64_t interior_end = 0;  // Only a half spectrum has interior bins; see BoxView.
  bool makes_hermitian = false, conjugates = false;
};

// Whether the neighbours in memory are lines rather than points.
bool lies_across_lines(const BoxLayout& layout) {
  return !layout.batch.empty() &&
         layout.batch[0].in_stride <
             *std::min_element(layout.strides.begin(), layout.strides.end());
}

template <class Index>
BoxView<Index> view_of(const BoxLayout& layout, const BoxCopy& copy) {
  BoxView<Index> view{layout.address,
                      layout.is_real,
                      0,
                      {},
                      static_cast<Index>(copy.interior_end),
                      origins_of<Index>(layout.batch, &Loop::in_stride)};
  for (size_t i = layout.strides.size(); i-- > 0;) {
    const int64_t count = copy.to.present[i];
    view.axes[view.rank++] = {Divisor<Index>(count),
                              static_cast<Index>(smaller(layout.present[i], count)),
                              layout.strides[i]};
  }
  return view;
}

template <class T, class Index>
void add_box_copy_as(Plan& plan, const BoxCopy& copy) {
  const BoxLoad<T, Index> load{view_of<Index>(copy.from, copy), copy.makes_hermitian};
  const BoxStore<T, Index> store{view_of<Index>(copy.to, copy), static_cast<T>(copy.weights.ends),
                                 static_cast<T>(copy.weights.interior),
                                 T(copy.conjugates ? -1 : 1)};
  const int64_t lines = iteration_count(copy.to.batch), points = product(copy.to.present);
  const bool reads_across = lies_across_lines(copy.from);
  if (!reads_across && !lies_across_lines(copy.to)) {
    cover("fft: copy in order");
    return add_copy<T, InOrder<Index>>(plan, load, store, lines, points, /*inner_lines=*/1);
  }
  cover(reads_across ? "fft: transposing pack" : "fft: transposing unpack");
  const int64_t neighbours = (reads_across ? copy.from : copy.to).batch[0].size;
  add_transposing_copy<T, Index>(plan, load, store, lines, points, neighbours, reads_across);
}

void add_box_copy(Plan& plan, const BoxCopy& copy, bool double_precision) {
  const int64_t elements = iteration_count(copy.to.batch) * product(copy.to.present);
  const auto add = [&](auto index) {
    using Index = decltype(index);
    (double_precision ? add_box_copy_as<double, Index> : add_box_copy_as<float, Index>)(plan, copy);
  };
  elements < INT32_MAX - (1 << kCopyTileBits) ? add(int32_t{}) : add(int64_t{});
}

template <class T>
void add_scale(Plan& plan, Address address, int64_t points, double factor) {
  plan.launch(copy_kernel<T, OneLine, DenseLine<T>, DenseLine<T>>, copy_grid<OneLine>(points),
              {{{points, 1}}, {address}, {address, static_cast<T>(factor)}});
}

cufftType cufft_type(FftKind kind, bool double_precision) {
  if (kind == FftKind::kRealToHalf) return double_precision ? CUFFT_D2Z : CUFFT_R2C;
  if (kind == FftKind::kHalfToReal) return double_precision ? CUFFT_Z2D : CUFFT_C2R;
  return double_precision ? CUFFT_Z2Z : CUFFT_C2C;
}

CufftLayout cufft_layout(const FftPass& pass, bool input) {
  const Shape extents = dense_extents(pass, input);
  CufftLayout layout{{extents.begin(), extents.end()}, 1, product(extents)};
  if (!(input ? pass.pack : pass.unpack) && !pass.batch.empty()) {
    layout.distance = input ? pass.batch[0].in_stride : pass.batch[0].out_stride;
    if (layout.distance == 1) layout.stride = pass.lines();
  }
  return layout;
}

void add_transform(Plan& plan, const FftPass& pass, const PassData& data) {
  cover(pass.axes.size() == 1 ? "fft: cuFFT, one axis" : "fft: cuFFT, several axes");
  if (pass.is_promoted()) cover("fft: cuFFT, real lines as complex ones");
  std::vector<long long> lengths;
  for (const FftAxis& axis : pass.axes) lengths.push_back(axis.length);
  const auto cufft =
      CufftPlan::get({cufft_type(cufft_kind(pass), data.double_precision), lengths, pass.lines(),
                      cufft_layout(pass, true), cufft_layout(pass, false)});
  const Address work = plan.reserve(cufft->work_bytes());
  const bool inverse =
      pass.kind == FftKind::kComplex ? data.inverse : pass.kind == FftKind::kHalfToReal;
  plan.add(
      [cufft, data, inverse, work](const Buffers& buffers, cudaStream_t stream) {
        cufft->execute(buffers[data.input], buffers[data.output], inverse, buffers[work], stream);
      },
      /*launches=*/static_cast<int>(lengths.size()) + (cufft->work_bytes() > 0));
}

}  // namespace

void add_cufft_pass(Plan& plan, const FftPass& pass, const PassData& data) {
  const Address dense = plan.reserve(pass.packed_elements() * (data.double_precision ? 16 : 8));
  const int64_t interior_end = (pass.axes.back().length + 1) / 2;
  // cuFFT's real transforms have one direction each; the other is their conjugate.
  if (pass.pack) {
    const bool is_half = pass.kind == FftKind::kHalfToReal;
    Weights weights = pass.load_weights;
    // Each interior bin also stands for its mirror image, which is left zero.
    if (is_half && pass.is_promoted()) weights.interior *= 2;
    add_box_copy(plan,
                 {outer_layout(pass, true, data.input), dense_layout(pass, true, dense), weights,
                  is_half ? interior_end : 0, is_half, is_half && !data.inverse},
                 data.double_precision);
  }
  add_transform(plan, pass,
                {pass.pack ? dense : data.input, pass.unpack ? dense : data.output,
                 data.double_precision, data.inverse});
  if (pass.unpack) {
    const bool is_half = pass.kind == FftKind::kRealToHalf;
    add_box_copy(plan,
                 {dense_layout(pass, false, dense), outer_layout(pass, false, data.output),
                  pass.store_weights, is_half ? interior_end : 0, false, is_half && data.inverse},
                 data.double_precision);
  } else if (pass.store_weights.ends != 1) {
    cover("fft: scale in place");
    // cuFFT wrote straight into the output, so the output is dense, and can be scaled as one long
    // line.
    const int64_t points = pass.lines() * product(dense_extents(pass, false));
    (data.double_precision ? add_scale<double> : add_scale<float>)(plan, data.output, points,
                                                                   pass.store_weights.ends);
  }
}

}  // namespace jaxops
