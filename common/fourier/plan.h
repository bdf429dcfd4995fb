// The plan of a transform is a list of passes. Each pass reads an array, transforms it along one
// axis (up to three with cuFFT) and writes it. A plan is a plain value, so it can be made and
// printed without the device that it is for.
//
// A line is the points along a transformed axis, at one index of all the other axes.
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
  int64_t in_extent;   // The points to read; the rest of the transform's input is zero.
  int64_t out_extent;  // The points to write; any beyond the transform's result are zero.
  int64_t in_stride, out_stride;
};

// The factors that multiply the points of a line as it is loaded or stored. The two differ only on
// a half spectrum, where `ends` applies to the DC and Nyquist bins.
struct Weights {
  double ends = 1, interior = 1;

  Weights operator*(double factor) const { return {ends * factor, interior * factor}; }
};

enum class FftBuffer { kInput, kOutput, kTemporary };

enum class FftEngine {
  kLines,  // Transforms one axis, with whole lines in cache or shared memory.
  // Transforms one long complex axis as two kLines passes, each of about the square root of its
  // length.
  kSplit,
  // Transforms up to three axes. A layout that cuFFT cannot address needs packing or unpacking.
  kCufft,
};

// The schedule of two passes that share a kernel; chain.h explains it and defines a stack. A stack
// has `first_tiles` tiles in the first pass and `second_tiles` in the second. Each step of the
// kernel runs that many tiles of both, but the second pass stays `lag` of its tiles behind.
struct Chain {
  int64_t first_tiles, second_tiles, stacks, lag;

  int64_t tiles_per_step() const { return first_tiles + second_tiles; }
  int64_t steps_behind() const { return ceil_div(lag, second_tiles); }
};

struct FftPass {
  FftEngine engine;
  FftKind kind;
  std::vector<FftAxis> axes;  // The outermost axis comes first.
  std::vector<Loop> batch;    // The loops over the lines, innermost first.
  FftBuffer source, target;
  bool real_input, real_output;
  Weights load_weights = {}, store_weights = {};
  // Whether the data is copied through a dense buffer before (`pack`) or after (`unpack`) cuFFT. In
  // a kSplit pass, `pack` puts such a buffer between the two halves.
  bool pack = false, unpack = false;
  // Whether the lines belong to several independent transforms, and not all to one.
  bool spans_batch = false;
  std::optional<Chain> chain = {};  // Set if this pass shares a kernel with the next one.
  // Whether the CPU runs this pass as a kSplit one, whatever its engine, when its workers share it.
  // Unsplit, the pass would have too few lines to keep them busy.
  bool is_split_for_workers = false;

  int64_t lines() const { return iteration_count(batch); }
  // Returns how many lines lie side by side between two consecutive points of the first axis.
  int64_t inner_lines() const;
  bool has_contiguous_lines() const { return axes[0].in_stride == 1 && axes[0].out_stride == 1; }
  bool is_scaled() const { return load_weights.ends * store_weights.ends != 1; }
  int64_t core_length() const;
  // Whether cuFFT runs this real transform as a complex one of the same length. At an odd length,
  // cuFFT's real transforms pair up lines, so a NaN in one member of a batch would ruin another.
  bool is_promoted() const;
  // These return how many points the transform itself reads and produces along `axis`, before any
  // cropping or padding.
  int64_t in_points(size_t axis) const;
  int64_t out_points(size_t axis) const;
  // Returns the size of the dense buffer for `pack` and `unpack`, in complex elements.
  int64_t packed_elements() const;

  const void* source_in(const Fft& fft, void* temporary) const;
  void* target_in(const Fft& fft, void* temporary) const;
};

struct FftPlan {
  std::vector<FftPass> passes;
  int64_t temporary_elements = 0;  // The size of FftBuffer::kTemporary, in complex elements.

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

// Returns the length of the complex transform that computes a line's transform. A real line of even
// length runs as a complex one of half the length.
constexpr int64_t core_length_of(int64_t length, bool is_real) {
  return is_real && length % 2 == 0 ? length / 2 : length;
}

// The two halves of a kSplit pass (the four-step FFT), which sees each line as a rows x columns
// matrix. The first half transforms the columns and stores them transposed, so that the second
// works in place and leaves its result in order. Between them, point k of column j is multiplied by
// exp(-+2 pi i j k / length).
struct SplitPass {
  FftPass first, second;
  int64_t rows, columns;
  // Line l of the first half is in column l / lines_per_column % columns.
  int64_t lines_per_column;
};
SplitPass split_pass(const FftPass& pass);

// Returns the rows of the matrix for splitting `length`: its largest divisor up to the square root,
// or 0 if that is too small to be worth a pass.
int64_t split_rows(int64_t length);

}  // namespace jaxops
