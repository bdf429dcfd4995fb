#include "ffi/checks.h"
#include "ffi/targets.h"

namespace jaxops {
namespace {

// Checks and describes an STFT in either direction. The windows have shape [..., length], and their
// leading axes are the first few of the batch.
Stft read(const Call& call, const Array& signals, const Array& spectra, bool to_spectra) {
  const Array& windows = call.operands[1];
  const auto [batch, bins, frames] = matrices_of(spectra);
  require(is_real(signals.type) && windows.type == signals.type && !is_real(spectra.type) &&
              is_double(spectra.type) == is_double(signals.type),
          "cannot take signals of ", signals.type, ", windows of ", windows.type,
          " and spectra of ", spectra.type);
  require(!signals.shape.empty() && Shape(signals.shape.begin(), signals.shape.end() - 1) == batch,
          "the signals must have the batch ", Shown{batch}, ", got shape ", Shown{signals.shape});
  require(!windows.shape.empty() && windows.shape.size() <= batch.size() + 1 &&
              std::equal(windows.shape.begin(), windows.shape.end() - 1, batch.begin()),
          "the windows must lie over leading axes of ", Shown{batch}, ", got ",
          Shown{windows.shape});
  const int64_t length = windows.shape.back();
  require(length >= kMinFrameLength && length <= INT32_MAX && bins == length / 2 + 1 && frames > 0,
          "frames of length ", length, " cannot have spectra of shape ", Shown{spectra.shape});
  const int64_t hop = call.attributes.integer("hop"), lead = call.attributes.integer("lead");
  require(hop > 0 && hop <= (int64_t{1} << 60) / frames && lead >= 0 && lead <= length,
          "the hop must be positive and the lead within a frame, got ", hop, " and ", lead);
  return {call.operands[0].data,
          windows.data,
          call.results[0].data,
          {product(batch), signals.shape.back(), frames, length, hop, lead},
          product(batch) / larger(product(windows.shape) / length, 1),
          to_spectra,
          is_double(signals.type),
          call.attributes.flag("inverse"),
          call.attributes.real("interior_weight")};
}

Problem read_stft(const Call& call) { return read(call, call.operands[0], call.results[0], true); }
Problem read_istft(const Call& call) {
  return read(call, call.results[0], call.operands[0], false);
}

}  // namespace

const Target kStft{"stft", "stft", 2, 1, read_stft};
const Target kIstft{"istft", "istft", 2, 1, read_istft};

}  // namespace jaxops
