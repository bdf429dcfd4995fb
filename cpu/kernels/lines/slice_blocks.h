// Runs a pass over lines that take longer to move than to transform: very short ones, and those of
// which too few lie side by side to fill a vector, as in an image with three channels. run_pass
// moves a slice block, which is several consecutive slices of the array, as if it were one line.
// The core here picks the real lines out of the block while it is in cache. This block has two
// lines side by side in each slice:
//
//   block  | a0 b0 a1 b1 a2 b2 | c0 d0 c1 d1 c2 d2 |
//          <------ slice ------>
#pragma once

#include <functional>

#include "cpu/kernels/lines/arrays.h"
#include "cpu/kernels/lines/pass.h"

namespace jaxops::JAXOPS_ISA {

// The input and output of a pass, as dense arrays of shape [slices, extent, columns] whose lines
// run along the middle axis.
template <class T>
struct Slices {
  ArrayLines<const T> in;
  ArrayLines<T> out;
  int64_t count;

  int64_t columns() const { return in.stride; }
  // These return the number of real numbers in one slice.
  int64_t in_size() const { return in.extent * columns() * in.width; }
  int64_t out_size() const { return out.extent * columns() * out.width; }
  int64_t size() const { return larger(in_size(), out_size()); }
};

// A function that does all of a pass's work on a buffer, between reading and writing it. Only the
// buffer's `data` and `size` are set.
template <class T>
using LineWork =
    std::function<void(Buffer<T, kLanes<T>, Offsets>&, const Workspace<T, kLanes<T>>&)>;

template <class T>
bool suit_slice_blocks(const Slices<T>& slices, const Threads& threads);

template <class T>
void run_in_slice_blocks(const Slices<T>& slices, const CoreNeeds& needs, const LineWork<T>& work,
                         const Threads& threads);

}  // namespace jaxops::JAXOPS_ISA
