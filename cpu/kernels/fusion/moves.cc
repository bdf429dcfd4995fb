// The actions that load and store. Each function serves both directions: from the array if `Loads`,
// and to it otherwise.
#include "cpu/kernels/fusion/formats.h"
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

// Moves a vector whose elements of type E lie at `start` plus each of `offsets`.
template <bool Loads, class E, class V, int... I>
JAXOPS_INLINE void move_scattered(V& value, char* start, const int64_t* offsets,
                                  std::integer_sequence<int, I...>) {
  using Elements = Vector<E, sizeof(V)>;
  if constexpr (Loads) {
    value = (V)Elements{load<E>(start + offsets[I])...};
  } else {
    (store<E>(start + offsets[I], ((Elements)value)[I]), ...);
  }
}

template <bool Loads, class E, class V>
JAXOPS_INLINE void move_scattered(V& value, char* start, const int64_t* offsets) {
  move_scattered<Loads, E>(value, start, offsets,
                           std::make_integer_sequence<int, sizeof(V) / sizeof(E)>{});
}

// Real points of any format. transfer(vector, address) moves one vector as the array stores it.
template <bool Loads, class Format, class T, class Transfer>
JAXOPS_INLINE void move_reals(const Vectors<T> values, const Block<T> block, const Place<T>& place,
                              Transfer transfer) {
  char* const start = place.start;
  const int64_t step = place.step, ahead = place.ahead;
  for (int64_t i = 0; i < block.vectors; ++i) {
    char* const address = start + block.point(i) * step;
    prefetch(address + ahead);
    LanesOf<typename Format::Stored, T> stored;
    if constexpr (!Loads) stored = Format::narrow(values[i]);
    transfer(stored, address);
    if constexpr (Loads) values[i] = Format::widen(stored);
  }
}

// transfer(vector, address, half) moves the points of half of the lanes, with their parts in turn.
template <bool Loads, class T, class Transfer>
JAXOPS_INLINE void move_complex(const Vectors<T> re, const Vectors<T> im, const Block<T> block,
                                const Place<T>& place, Transfer transfer) {
  char* const start = place.start;
  const int64_t step = place.step, ahead = place.ahead;
  for (int64_t i = 0; i < block.vectors; ++i) {
    char* const address = start + block.point(i) * step;
    for (int byte = 0; byte < 2 * kVectorBytes; byte += kCacheLine) prefetch(address + ahead + byte);
    Vector<T> low, high;
    if constexpr (!Loads) {
      low = shuffle<Zip<kLanes<T>, 0>>(re[i], im[i]), high = shuffle<Zip<kLanes<T>, 1>>(re[i], im[i]);
    }
    transfer(low, address, 0), transfer(high, address, 1);
    if constexpr (Loads) re[i] = shuffle<Unzip<0>>(low, high), im[i] = shuffle<Unzip<1>>(low, high);
  }
}

// Transposes squares of a subvector of each row. There are enough points to fill one.
template <bool Loads, int Width, class T>
JAXOPS_INLINE void move_rows(const Vectors<T> re, const Vectors<T> im, const Block<T> block,
                             const Place<T>& place) {
  constexpr int kSide = kNarrowLanes<T>, kPointBytes = Width * sizeof(T);
  char* const start = place.start + block.first * kPointBytes;
  int64_t rows[kLanes<T>];
  std::memcpy(rows, place.lanes, sizeof(rows));
  // The rows that come next are likely to lie one after another, and are fetched at the same pace.
  const char* const next = place.start + place.ahead + block.first * kPointBytes * kLanes<T>;
  cover(block.vectors, kSide / Width, [&](int64_t at) __attribute__((always_inline)) {
    for (int byte = 0; byte < kLanes<T> * kSubvectorBytes; byte += kCacheLine) {
      prefetch(next + at * kPointBytes * kLanes<T> + byte);
    }
    const auto value = [&](int i) -> Vector<T>& { return (i % Width ? im : re)[at + i / Width]; };
    Vector<T> square[kSide];
#pragma GCC unroll 4
    for (int i = 0; i < kSide; ++i) {
      const auto address = [&](int part) { return start + at * kPointBytes + rows[part * kSide + i]; };
      square[i] = Loads ? load_subvectors<Vector<T>>(address) : value(i);
    }
    transpose_subvectors(square);
#pragma GCC unroll 4
    for (int i = 0; i < kSide; ++i) {
      const auto address = [&](int part) { return start + at * kPointBytes + rows[part * kSide + i]; };
      Loads ? void(value(i) = square[i]) : store_subvectors(square[i], address);
    }
  });
}

template <bool Loads, class Format, class T>
[[gnu::flatten]] void run_real(const Action<T>& action, const Block<T>& block) {
  using S = typename Format::Stored;
  const Place<T>& place = block.places[action.place];
  const Vectors<T> values(Loads ? action.out[0] : action.in[0], block);
  const auto run = [&](auto transfer) { move_reals<Loads, Format>(values, block, place, transfer); };
  if (place.spread == Spread::kAdjacent) {
    return run([](auto& stored, char* address) { move<Loads>(stored, address); });
  }
  if constexpr (std::is_same_v<S, T>) {
    if (Loads && place.spread == Spread::kShared) {
      return run([](auto& stored, char* address) { stored = splat(load<T>(address)); });
    }
    if (place.spread == Spread::kRows && block.vectors >= kNarrowLanes<T>) {
      return move_rows<Loads, 1>(values, values, block, place);
    }
  }
  run([&](auto& stored, char* address) { move_scattered<Loads, S>(stored, address, place.lanes); });
}

template <bool Loads, class T>
[[gnu::flatten]] void run_complex(const Action<T>& action, const Block<T>& block) {
  const Place<T>& place = block.places[action.place];
  const Home* const homes = Loads ? action.out : action.in;
  const Vectors<T> re(homes[0], block), im(homes[1], block);
  const auto run = [&](auto transfer) { move_complex<Loads>(re, im, block, place, transfer); };
  if (place.spread == Spread::kAdjacent) {
    run([](auto& points, char* address, int half) {
      move<Loads>(points, address + half * kVectorBytes);
    });
  } else if (Loads && place.spread == Spread::kShared) {
    const char* const start = place.start + block.first * place.step;
    for (int64_t i = 0, count = block.vectors, step = place.step; i < count; ++i) {
      re[i] = splat(load<T>(start + i * step)), im[i] = splat(load<T>(start + i * step + sizeof(T)));
    }
  } else if (place.spread == Spread::kRows && 2 * block.vectors >= kNarrowLanes<T>) {
    move_rows<Loads, 2>(re, im, block, place);
  } else {
    run([&](auto& points, char* address, int half) {
      const int64_t* const offsets = place.lanes + half * kLanes<T> / 2;
      const auto point = [&](int i) { return address + offsets[i]; };
      if constexpr (sizeof(T) == sizeof(float)) {
        move_scattered<Loads, double>(points, address, offsets);
      } else if constexpr (Loads) {
        points = load_subvectors<Vector<T>>(point);
      } else {
        store_subvectors(points, point);
      }
    });
  }
}

}  // namespace

template <class T>
typename Action<T>::Run move_action(Opcode opcode, Scalar scalar) {
  if (opcode == Opcode::kLoadComplex) return run_complex<true, T>;
  if (opcode == Opcode::kStoreComplex) return run_complex<false, T>;
  return with_format<T>(scalar, [&](auto format) -> typename Action<T>::Run {
    using Format = decltype(format);
    return opcode == Opcode::kLoad ? run_real<true, Format, T> : run_real<false, Format, T>;
  });
}

template Action<float>::Run move_action<float>(Opcode, Scalar);
template Action<double>::Run move_action<double>(Opcode, Scalar);

}  // namespace jaxops::JAXOPS_ISA
