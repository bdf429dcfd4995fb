// A transform as a list of passes. Each pass reads an array, transforms it along one axis (cuFFT:
// up to three) and writes it. A plan is a plain value, so it can be made and printed without the
// device that it is for.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/base/device.h"
#include "common/fourier/fft.h"

namespace jaxops {

// A transformed axis within one pass. Strides count elements, be they real or complex.
struct FftAxis {
  int64_t length;
  int64_t in_extent;   // Points to read; the rest of the input is zero.
  int64_t out_extent;  // Points to write; those past the transform's are zero.
  int64_t in_stride, out_stride;
};

// Factors on the points of a line as it is loaded or stored. They differ only on a half spectrum,
// where `ends` is for DC and Nyquist.
struct Weights {
  double ends = 1, interior = 1;

  Weights operator*(double factor) const { return {ends * factor, interior * factor}; }
};

enum class FftBuffer { kInput, kOutput, kTemporary };

enum class FftEngine {
  kLines,  // One axis, through cache or shared memory.
  kSplit,  // One long complex axis, as two such passes of about its square root.
  kCufft,  // Up to three axes. What cuFFT cannot load or store needs packing or unpacking.
};

// The schedule of two passes that share a kernel, which chain.h explains. A stack has `first_tiles`
// tiles in the first pass and `second_tiles` in the second. Each step of the kernel runs that many
// of both, but the second pass stays `lag` of its tiles behind the first.
struct Chain {
  int64_t first_tiles, second_tiles, stacks, lag;

  int64_t tiles_per_step() const { return first_tiles + second_tiles; }
  int64_t steps_behind() const { return ceil_div(lag, second_tiles); }
};

struct FftPass {
  FftEngine engine;
  FftKind kind;
  std::vector<FftAxis> axes;  // Outermost first.
  std::vector<Loop> batch;    // Innermost first.
  FftBuffer source, target;
  bool real_input, real_output;
  Weights load_weights = {}, store_weights = {};
  // Whether a dense buffer stands before or after cuFFT, or between the halves of a split.
  bool pack = false, unpack = false;
  // Whether the lines belong to several independent transforms, and not all to one.
  bool spans_batch = false;
  std::optional<Chain> chain = {};  // With the next pass.
  // Whether the CPU runs this pass as a kSplit one, whatever its engine, when its workers share it.
  // Unsplit, the pass would have too few lines to keep them busy.
  bool is_split_for_workers = false;

  int64_t lines() const { return iteration_count(batch); }
  int64_t inner_lines() const;  // Those that lie between two points of the first axis.
  bool has_contiguous_lines() const { return axes[0].in_stride == 1 && axes[0].out_stride == 1; }
  bool is_scaled() const { return load_weights.ends * store_weights.ends != 1; }
  int64_t core_length() const;
  // Whether cuFFT runs this real transform as a complex one of the same length. At an odd length
  // its real transforms pair up lines, so a NaN in one member of a batch would ruin another.
  bool is_promoted() const;
  // How many points of `axis` the transform itself takes and gives.
  int64_t in_points(size_t axis) const;
  int64_t out_points(size_t axis) const;
  int64_t packed_elements() const;  // Complex.

  const void* source_in(const Fft& fft, void* temporary) const;
  void* target_in(const Fft& fft, void* temporary) const;
};

struct FftPlan {
  std::vector<FftPass> passes;
  int64_t temporary_elements = 0;  // Complex.

  int64_t packed_elements() const;
  int memory_passes() const;
  std::string describe() const;
};

// The threads that will share a CPU plan's passes, and the size of their SIMD vectors.
struct CpuWorkers {
  int count = 1, vector_bytes = 16;
};

// Plans the transform for `device`. A plan for a GPU ignores `workers`.
FftPlan plan_fft(const Fft& fft, const Device& device, const CpuWorkers& workers = {});

// The length of the complex transform inside a line's: a real line of even length runs as a complex
// one of half the length.
constexpr int64_t core_length_of(int64_t length, bool is_real) {
  return is_real && length % 2 == 0 ? length / 2 : length;
}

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

// The divisor nearest below the square root, or 0 if there is none worth a pass.
int64_t split_rows(int64_t length);

}  // namespace jaxops
