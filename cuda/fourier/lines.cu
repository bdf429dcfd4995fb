// Plans the passes of a Fourier transform that each take one launch of the line kernel.
#include "cuda/device/load_store/split_twiddles.cuh"
#include "cuda/fourier/array_load_store.cuh"

namespace jaxops {
namespace {

LineBatch keep_batch(Plan& plan, const FftPass& pass, const PassData& data) {
  return batch_of(
      pass, plan.keep(FftTables::get(static_cast<int>(pass.core_length()), data.double_precision)));
}

template <class T, class Load, class Store>
void add_transform(Plan& plan, const LineBatch& batch, const Load& load, const Store& store) {
  using namespace cuda_tuning;
  const auto add = [&](const auto& geometry) {
    add_line_pass<T>(plan, batch, geometry, transform_pass<T>(batch, load, store));
  };
  if (!with_fixed_geometry<T, kMinFixedFftBits, kMaxFixedFftBits>(batch, add))
    add(run_time_geometry<T>(batch));
}

template <class T>
void add_lines(Plan& plan, const FftPass& pass, const PassData& data) {
  const LineBatch batch = keep_batch(plan, pass, data);
  const auto load = array_load<T>(pass, data);
  const auto store = array_store<T>(pass, data);
  if (!runs_in_pairs(pass)) {
    cover("fft: complex");
    add_transform<T>(plan, batch, load, store);
  } else if (pass.kind == FftKind::kHalfToReal) {
    cover("fft: half to real");
    add_transform<T>(plan, batch, half_spectrum<T>(load, batch.tables), store);
  } else {
    cover("fft: real to half");
    add_transform<T>(plan, batch, load, half_spectrum<T>(store, batch.tables));
  }
}

template <class T>
void add_first_half(Plan& plan, const SplitPass& split, const PassData& data) {
  const LineBatch batch = keep_batch(plan, split.first, data);
  const TwiddledStore<T, ArrayStore<T>> store{array_store<T>(split.first, data),
                                              Divisor<int64_t>(split.lines_per_column),
                                              Divisor<int64_t>(split.columns)};
  add_line_pass<T>(plan, batch, run_time_geometry<T>(batch),
                   transform_pass<T>(batch, array_load<T>(split.first, data), store));
}

}  // namespace

void add_lines_pass(Plan& plan, const FftPass& pass, const PassData& data) {
  (data.double_precision ? add_lines<double> : add_lines<float>)(plan, pass, data);
}

void add_split_pass(Plan& plan, const FftPass& pass, const PassData& data) {
  cover("fft: split");
  const SplitPass split = split_pass(pass);
  const Address between =
      pass.pack ? plan.reserve(pass.packed_elements() * (data.double_precision ? 16 : 8))
                : data.output;
  const PassData first{data.input, between, data.double_precision, data.inverse};
  (data.double_precision ? add_first_half<double> : add_first_half<float>)(plan, split, first);
  add_lines_pass(plan, split.second, {between, data.output, data.double_precision, data.inverse});
}

}  // namespace jaxops
