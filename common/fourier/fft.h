#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/base/device.h"
#include "common/base/sizes.h"

namespace jaxops {

// The values are stored in exported functions; never renumber them.
enum class FftKind {
  kComplex = 0,  // A real input is promoted, and a real output keeps the real part.
  kRealToHalf = 1,
  kHalfToReal = 2,
  kRealToReal = 3,  // Cosine and sine transforms, which share the planning of passes.
};

// The CUDA kernel holds whole lines in shared memory, and of a strided axis several at once.
constexpr int64_t kMaxStridedLength = 4096;
// Its forms for one length each take steps of 32 bits, in bytes.
constexpr int64_t kMaxFixedStride = UINT32_MAX / 8;

struct FftPass;

// A transform with its input cropped or zero-padded to `lengths`, and its result cropped or
// zero-padded to `out_shape`. The last of `axes` is the one with the half spectrum.
struct Fft {
  const void* input;
  void* output;
  Shape in_shape, out_shape, axes, lengths;
  FftKind kind;
  bool real_input, real_output, double_precision;
  bool inverse;  // The sign of the exponent alone; `scale` has the normalisation.
  double scale;
  double interior_weight;  // Multiplies the bins of the half spectrum other than DC and Nyquist.

  int64_t real_size() const { return double_precision ? 8 : 4; }
  int64_t output_bytes() const { return product(out_shape) * real_size() * (real_output ? 1 : 2); }

  // The number of independent slices in front of the first transformed axis, and some of them.
  int64_t leading_batch() const;
  Fft slice(Range slices) const;

  const void* source_of(const FftPass& pass, void* temporary) const;
  void* target_of(const FftPass& pass, void* temporary) const;
};

// A transformed axis within one pass. Strides count elements, be they real or complex.
struct FftAxis {
  int64_t length;
  int64_t in_extent;   // Points to read; the rest of the input is zero.
  int64_t out_extent;  // Points to write; those past the transform's are zero.
  int64_t in_stride, out_stride;
};

enum class FftBuffer { kInput, kOutput, kTemporary };

enum class FftEngine {
  kLines,  // One axis, through cache or shared memory, with all hooks applied on load and store.
  kSplit,  // One long complex axis, as two such passes of about its square root.
  kCufft,  // Up to three axes. Hooks and layouts that cuFFT lacks need packing or unpacking.
};

// How two passes share a kernel; see fft_chain.h. Its blocks go in steps, each an even mix of one
// chunk's worth of tiles from both passes. The second pass is `lag` of its tiles behind.
struct Chain {
  int64_t first_tiles, second_tiles, chunks, lag;

  int64_t blocks_per_step() const { return first_tiles + second_tiles; }
  int64_t steps_behind() const { return ceil_div(lag, second_tiles); }
};

struct FftPass {
  FftEngine engine;
  FftKind kind;
  std::vector<FftAxis> axes;  // Outermost first.
  std::vector<Loop> batch;    // Innermost first.
  FftBuffer source, target;
  bool real_input, real_output;
  double scale, interior_weight;
  // Whether a dense buffer stands before or after cuFFT, or between the halves of a split.
  bool pack = false, unpack = false;
  std::optional<Chain> chain = {};  // With the next pass.

  int64_t lines() const { return turn_count(batch); }
  int64_t inner_lines() const;  // Those that lie between two points of the first axis.
  // A real line of even length runs as a complex one of half the length.
  int64_t core_length() const;
  // How many points of `axis` the transform itself takes and gives.
  int64_t in_points(size_t axis) const;
  int64_t out_points(size_t axis) const;
  int64_t packed_elements() const;  // Complex.
};

struct FftPlan {
  std::vector<FftPass> passes;
  int64_t temporary_elements = 0;  // Complex.

  int64_t packed_elements() const;
  int memory_passes() const;
  std::string describe() const;
};

FftPlan plan_fft(const Fft& fft, const Device& device);

// The halves of a kSplit pass, its length seen as rows x columns. The first transforms columns and
// stores them transposed, which leaves the second in place and in order. Between them, point k of
// a line in column j is multiplied by exp(-+2 pi i j k / length).
struct SplitPass {
  FftPass first, second;
  int64_t rows, columns;
  // Line l of the first half is in column l / lines_per_column % columns.
  int64_t lines_per_column;
};
SplitPass split_pass(const FftPass& pass);

}  // namespace jaxops
