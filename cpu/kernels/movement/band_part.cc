// Keeps a band of each matrix and zeroes the rest. In memory, a matrix is then runs to copy (x)
// between runs to clear (.), and the input outside the band is never read:
//
//   x x . .
//   . x x .     ->     xx ... xx ... xx
//   . . x x
//
// Small matrices have runs too short for that, and are combined with a mask of bits instead.
#include <algorithm>
#include <cstring>
#include <vector>

#include "common/base/coverage.h"
#include "cpu/kernels/kernels.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {
namespace {

// Writes the bytes [begin, end) of one matrix. A run that spans rows, such as the zeros between two
// rows' parts of the band, takes a single memset or memcpy.
void write_span(const BandPart& problem, const Band& band, const char* in, char* out, int64_t begin,
                int64_t end) {
  const int64_t row_bytes = problem.columns * problem.element_size;
  const int64_t first_whole_row = problem.columns - 1 - band.highest;
  const int64_t end_row = smaller(ceil_div(end, row_bytes), problem.columns - band.lowest);
  int64_t written = begin;
  for (int64_t row = begin / row_bytes; row < end_row; ++row) {
    const Range kept = band.columns_of(row, problem.columns);
    const int64_t from = larger(row * row_bytes + kept.begin * problem.element_size, begin);
    // Rows that are kept whole follow each other in memory, so one copy takes them all.
    if (row >= first_whole_row) row = larger(row, smaller(-band.lowest, end_row - 1));
    const int64_t to = smaller(row * row_bytes + kept.end * problem.element_size, end);
    if (from >= to) continue;
    std::memset(out + written, 0, from - written);
    std::memcpy(out + from, in + from, to - from);
    written = to;
  }
  std::memset(out + written, 0, end - written);
}

void write_spans(const BandPart& problem, int64_t begin, int64_t end) {
  const int64_t matrix_bytes = problem.rows * problem.columns * problem.element_size;
  for (int64_t matrix = begin / matrix_bytes; matrix * matrix_bytes < end; ++matrix) {
    const int64_t origin = matrix * matrix_bytes;
    write_span(problem, problem.band(matrix / problem.matrices_per_bound), problem.input + origin,
               problem.output + origin, larger(begin - origin, 0),
               smaller(end - origin, matrix_bytes));
  }
}

void apply_mask(const char* __restrict in, const char* __restrict mask, char* __restrict out,
                int64_t bytes) {
  for (int64_t i = 0; i < bytes; ++i) out[i] = in[i] & mask[i];
}

// Keeps the same band of many small matrices, by a bitwise AND with a mask that covers a few of
// them.
void mask_matrices(const BandPart& problem, const Threads& threads) {
  const int64_t matrix_bytes = problem.rows * problem.columns * problem.element_size;
  const int64_t mask_bytes = round_up(cpu_tuning::kMinMaskBytes, matrix_bytes),
                bytes = problem.bytes();
  const std::vector<char> ones(matrix_bytes, -1);
  std::vector<char> mask(mask_bytes);
  write_span(problem, problem.band(0), ones.data(), mask.data(), 0, matrix_bytes);
  for (int64_t at = matrix_bytes; at < mask_bytes; at += matrix_bytes) {
    std::copy_n(mask.data(), matrix_bytes, mask.data() + at);
  }
  threads.for_ranges(threads.workers_for(bytes), ceil_div(bytes, mask_bytes),
                     [&](int, int64_t begin, int64_t end) {
                       for (int64_t at = begin * mask_bytes; at < end * mask_bytes;
                            at += mask_bytes) {
                         apply_mask(problem.input + at, mask.data(), problem.output + at,
                                    smaller(mask_bytes, bytes - at));
                       }
                     });
}

}  // namespace

void band_part(const BandPart& problem, const Threads& threads) {
  const int64_t row_bytes = problem.columns * problem.element_size, bytes = problem.bytes();
  const bool one_band = !problem.bounds || problem.matrices_per_bound == problem.matrices;
  if (one_band && row_bytes <= cpu_tuning::kMaxMaskedRowBytes &&
      problem.rows * row_bytes <= cpu_tuning::kMaxMaskBytes &&
      problem.matrices >= cpu_tuning::kMinMaskedMatrices) {
    cover("band: mask");
    return mask_matrices(problem, threads);
  }
  cover("band: spans");
  threads.for_ranges(threads.workers_for(bytes), ceil_div(bytes, cpu_tuning::kBandSpanBytes),
                     [&](int, int64_t begin, int64_t end) {
                       write_spans(problem, begin * cpu_tuning::kBandSpanBytes,
                                   smaller(end * cpu_tuning::kBandSpanBytes, bytes));
                     });
}

}  // namespace jaxops::JAXOPS_ISA
