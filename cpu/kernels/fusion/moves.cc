// The micro-ops that load and store. Each function serves both directions: it reads the array if
// `Loads`, and writes it otherwise.
#include "cpu/kernels/fusion/formats.h"
#include "cpu/kernels/fusion/near_points.h"
#include "cpu/kernels/simd/transpose_lines.h"
#include "cpu/runtime/memory.h"

namespace jaxops::JAXOPS_ISA {
namespace {

template <bool Loads, class Value>
JAXOPS_INLINE void move(Value& value, char* address) {
  if constexpr (Loads) {
    value = load<Value>(address);
  } else {
    store(address, value);
  }
}

// The shuffle from the order of a vector's points to that of its lanes (if `ToLanes`), or back.
template <class T, bool ToLanes>
struct Reorder {
  static constexpr int source(int i, int) {
    int lane = 0;
    while (point_in_lane<T>(lane) != i) ++lane;
    return ToLanes ? point_in_lane<T>(i) : lane;
  }
};

// The shuffle that reverses a vector's points, each of which has `Width` real numbers.
template <class T, int Width>
struct Reverse {
  static constexpr int source(int i, int) {
    return kLanes<T> - (i / Width + 1) * Width + i % Width;
  }
};

// Calls body(i, address) for each vector of the block, and prefetches `Bytes` for each.
template <int Bytes, class T, class Body>
JAXOPS_INLINE void for_each_address(const Block<T> block, const Place<T>& place, Body body) {
  const int64_t ahead = place.ahead, stride = block.pace * place.step, last = block.vectors - 1;
  char* const last_address = place.start + block.point(last) * place.step;
  const auto visit = [&](int64_t i, char* address) {
    for (int byte = 0; byte < Bytes; byte += kCacheLine) prefetch(address + ahead + byte);
    body(i, address);
  };
  char* address = place.start + block.first * place.step;
  for (int64_t i = 0; i < last; ++i, address += stride) visit(i, address);
  visit(last, last_address);
}

// Moves a block of contiguous lines, one in each lane, by transposing in registers. The block must
// have enough points to fill a subvector of each line.
template <bool Loads, int Width, class T>
[[gnu::flatten, gnu::noinline]] void move_rows(const Vectors<T> re, const Vectors<T> im,
                                               const Block<T>& block, const Place<T>& place) {
  T* rows[kLanes<T>];
  for (int lane = 0; lane < kLanes<T>; ++lane) {
    rows[lane] = reinterpret_cast<T*>(place.start + place.offsets[point_in_lane<T>(lane)]) +
                 block.first * Width;
  }
  const auto held = [re, im](uint64_t at, int i) {
    return reinterpret_cast<T*>(&(i % Width ? im : re)[at / Width + i / Width]);
  };
  // The next rows are prefetched as one region, since they are likely to lie one after another.
  const T* const next = reinterpret_cast<T*>(place.start + place.ahead);
  transpose_lines<Loads>(rows, block.vectors * Width, held, next + block.first * Width * kLanes<T>);
}

template <bool Loads, class Format, class T>
[[gnu::flatten, gnu::noinline]] void move_scattered_reals(const Vectors<T> values,
                                                          const Block<T>& block,
                                                          const Place<T>& place) {
  using S = typename Format::Stored;
  const auto run = [&](auto body) { for_each_address<1>(block, place, body); };
  if constexpr (Loads && std::is_same_v<S, T>) {
    constexpr int kWords = sizeof(T) / 4;
    const NearPoints near(
        [&](int i) { return place.offsets[point_in_lane<T>(i / kWords)] + i % kWords * 4; });
    if (near.are_near())
      return run([&](int64_t i, char* address) { values[i] = near.at<Vector<T>>(address); });
  }
  run([values, &place](int64_t i, char* address) {
    LanesOf<S, T> stored;
    if constexpr (!Loads) stored = Format::narrow(values[i]);
    move_scattered<Loads, sizeof(S)>(
        stored, [&](int lane) { return address + place.offsets[point_in_lane<T>(lane)]; });
    if constexpr (Loads) values[i] = Format::widen(stored);
  });
}

template <bool Loads, class Format, class T>
[[gnu::flatten]] void run_real(const MicroOp<T>& op, const Block<T>& block) {
  using S = typename Format::Stored;
  const Place<T>& place = block.places[op.place];
  const Vectors<T> values(Loads ? op.out[0] : op.in[0], block);
  const auto run = [&](auto body) { for_each_address<1>(block, place, body); };
  if (place.spread == Spread::kAdjacent) {
    return run([values](int64_t i, char* address) {
      if constexpr (Loads) {
        const Vector<T> points = Format::widen(load<LanesOf<S, T>>(address));
        values[i] = shuffle<Reorder<T, true>>(points, points);
      } else {
        store(address, Format::narrow(shuffle<Reorder<T, false>>(values[i], values[i])));
      }
    });
  }
  if constexpr (std::is_same_v<S, T>) {
    if (Loads && place.spread == Spread::kShared) {
      return for_each_address<0>(block, place, [values](int64_t i, char* address) {
        values[i] = splat(load<T>(address));
      });
    }
    if (Loads && place.spread == Spread::kReversed) {
      return run([values](int64_t i, char* address) {
        const auto backwards = load<Vector<T>>(address + sizeof(T) - kVectorBytes);
        const Vector<T> points = shuffle<Reverse<T, 1>>(backwards, backwards);
        values[i] = shuffle<Reorder<T, true>>(points, points);
      });
    }
    if (place.spread == Spread::kRows && block.vectors >= kNarrowLanes<T>) {
      return move_rows<Loads, 1>(values, values, block, place);
    }
  }
  move_scattered_reals<Loads, Format>(values, block, place);
}

template <bool Loads, class T>
[[gnu::flatten]] void run_complex(const MicroOp<T>& op, const Block<T>& block) {
  const Place<T>& place = block.places[op.place];
  const Storage* const storage = Loads ? op.out : op.in;
  const Vectors<T> re(storage[0], block), im(storage[1], block);
  const auto run = [&](auto body) { for_each_address<2 * kVectorBytes>(block, place, body); };
  // in_halves moves each vector of complex points as two interleaved vectors, as they lie in an
  // array. transfer(vector, address, half) moves one of the two.
  const auto in_halves = [&](auto transfer) {
    run([re, im, transfer](int64_t i, char* address) {
      Vector<T> halves[2];
      if constexpr (!Loads) store_points<true>(reinterpret_cast<T*>(halves), {re[i], im[i]});
      transfer(halves[0], address, 0), transfer(halves[1], address, 1);
      if constexpr (Loads) {
        const Points<T> points = load_points<true>(reinterpret_cast<T*>(halves));
        re[i] = points.re, im[i] = points.im;
      }
    });
  };
  if (place.spread == Spread::kAdjacent) {
    in_halves([](Vector<T>& points, char* address, int half) {
      move<Loads>(points, address + half * kVectorBytes);
    });
  } else if (Loads && place.spread == Spread::kReversed) {
    in_halves([](Vector<T>& points, char* address, int half) {
      const auto backwards = load<Vector<T>>(address + 2 * sizeof(T) - (half + 1) * kVectorBytes);
      points = shuffle<Reverse<T, 2>>(backwards, backwards);
    });
  } else if (Loads && place.spread == Spread::kShared) {
    for_each_address<0>(block, place, [re, im](int64_t i, char* address) {
      re[i] = splat(load<T>(address)), im[i] = splat(load<T>(address + sizeof(T)));
    });
  } else if (place.spread == Spread::kRows && 2 * block.vectors >= kNarrowLanes<T>) {
    move_rows<Loads, 2>(re, im, block, place);
  } else {
    if constexpr (Loads) {
      const auto near = [&](int half) {
        constexpr int kWords = sizeof(T) / 2;
        return NearPoints([&](int i) {
          return place.offsets[half * kLanes<T> / 2 + i / kWords] + i % kWords * 4;
        });
      };
      const NearPoints halves[] = {near(0), near(1)};
      if (halves[0].are_near() && halves[1].are_near()) {
        return in_halves([&halves](Vector<T>& points, char* address, int half) {
          points = halves[half].template at<Vector<T>>(address);
        });
      }
    }
    in_halves([&place](Vector<T>& points, char* address, int half) {
      const auto point = [&](int i) { return address + place.offsets[half * kLanes<T> / 2 + i]; };
      move_scattered<Loads, 2 * sizeof(T)>(points, point);
    });
  }
}

// Sets `offsets` to the distance in bytes of each of a vector's points, given a gather's inputs.
template <int Width, class T>
JAXOPS_INLINE void find_offsets(const Place<T>& place, Vector<T> inputs,
                                int64_t (&offsets)[kLanes<T>]) {
  constexpr int64_t kBytes = Width * sizeof(T);
  const auto moves = (Vector<IntegerOf<T>>)shuffle<Reorder<T, false>>(inputs, inputs);
  for (int i = 0; i < kLanes<T>; ++i) {
    const int64_t own = place.spread == Spread::kAdjacent ? i * kBytes : place.offsets[i];
    offsets[i] = own + static_cast<int32_t>(moves[i]) * kBytes;
  }
}

// Runs a gather whose input is the same all along each line as a load from other addresses. Returns
// false if any of those lies outside the array.
template <int Width, class T>
bool gather_lines(const MicroOp<T>& op, Block<T> block, const Place<T>& place) {
  constexpr int64_t kBytes = Width * sizeof(T);
  const Vector<T> inputs = Vectors<T>(op.in[0], block)[0];
  Place<T> moved = place;
  find_offsets<Width>(place, inputs, moved.offsets);
  const auto [least, most] = std::minmax_element(moved.offsets, moved.offsets + kLanes<T>);
  const int64_t first = block.point(0) * place.step,
                last = block.point(block.vectors - 1) * place.step;
  if (*least + smaller(first, last) < place.array.begin ||
      *most + larger(first, last) + kBytes > place.array.end) {
    return false;
  }
  const int64_t shift = moved.offsets[0];
  moved.start += shift;
  for (int64_t& offset : moved.offsets) offset -= shift;
  const auto bits = (Vector<IntegerOf<T>>)inputs;
  if (any_lane(bits != bits[0]))
    moved.spread = place.step == kBytes ? Spread::kRows : Spread::kScattered;
  MicroOp<T> load = op;
  load.place = 0, block.places = &moved;
  Width == 1 ? run_real<true, NumberFormat<T, T>>(load, block) : run_complex<true>(load, block);
  return true;
}

template <int Width, class T>
void run_gather(const MicroOp<T>& op, const Block<T>& block) {
  const Place<T>& place = block.places[op.place];
  if (op.in[0].stride == 0 && gather_lines<Width>(op, block, place)) return;
  constexpr int64_t kBytes = Width * sizeof(T), kCount = kLanes<T> / Width;
  const Vectors<T> inputs(op.in[0], block), re(op.out[0], block), im(op.out[Width - 1], block);
  for (int64_t i = 0; i < block.vectors; ++i) {
    int64_t offsets[kLanes<T>];
    find_offsets<Width>(place, inputs[i], offsets);
    for (int64_t& offset : offsets) {
      offset += block.point(i) * place.step;
      offset = smaller(larger(offset, place.array.begin), place.array.end - kBytes);
    }
    Vector<T> parts[Width];
    for (int part = 0, first = 0; part < Width; ++part, first += kCount)
      move_scattered<true, kBytes>(parts[part],
                                   [&](int j) { return place.start + offsets[first + j]; });
    if constexpr (Width == 1) {
      re[i] = shuffle<Reorder<T, true>>(parts[0], parts[0]);
    } else {
      const Points<T> points = load_points<true>(reinterpret_cast<T*>(parts));
      re[i] = points.re, im[i] = points.im;
    }
  }
}

template <class T>
void run_index(const MicroOp<T>& op, const Block<T>& block) {
  using Integers = Vector<std::make_unsigned_t<IntegerOf<T>>>;
  const Place<T>& place = block.places[op.place];
  const Vectors<T> values(op.out[0], block);
  Integers first;
  for (int lane = 0; lane < kLanes<T>; ++lane)
    first[lane] = place.index + place.offsets[point_in_lane<T>(lane)];
  const auto at = [first, step = place.step](int64_t point) {
    return first + static_cast<RealOf<Integers>>(point * step);
  };
  const int64_t last = block.vectors - 1;
  const Integers stride = at(block.pace) - first;
  Integers indices = at(block.first);
  for (int64_t i = 0; i < last; ++i, indices += stride) values[i] = (Vector<T>)indices;
  values[last] = (Vector<T>)at(block.point(last));
}

}  // namespace

template <class T>
typename MicroOp<T>::Run move_micro_op(Opcode opcode, Scalar scalar) {
  if (opcode == Opcode::kIndex) return run_index<T>;
  if (is_gather(opcode)) return opcode == Opcode::kGather ? run_gather<1, T> : run_gather<2, T>;
  if (opcode == Opcode::kLoadComplex) return run_complex<true, T>;
  if (opcode == Opcode::kStoreComplex) return run_complex<false, T>;
  return with_format<T>(scalar, [&](auto format) -> typename MicroOp<T>::Run {
    using Format = decltype(format);
    if constexpr (std::is_integral_v<typename Format::Stored>) {
      using Integers = IntegerFormat<typename Format::Stored, T>;
      if (opcode == Opcode::kLoadInteger) return run_real<true, Integers, T>;
      if (opcode == Opcode::kStoreInteger) return run_real<false, Integers, T>;
    }
    return opcode == Opcode::kLoad ? run_real<true, Format, T> : run_real<false, Format, T>;
  });
}

template MicroOp<float>::Run move_micro_op<float>(Opcode, Scalar);
template MicroOp<double>::Run move_micro_op<double>(Opcode, Scalar);

}  // namespace jaxops::JAXOPS_ISA
