// SIMD vectors, built on the vector extensions that GCC and Clang have on every architecture. A
// lane is one element of a vector, and a subvector is a 16-byte part of it. Shuffles within
// subvectors are the cheap ones, so wide vectors are treated as several subvectors side by side.
//
//   32 bytes of floats:  | 0 1 2 3 | 4 5 6 7 |     8 lanes, 2 subvectors
#pragma once

#include <cstring>
#include <type_traits>
#include <utility>

#include "common/base/sizes.h"

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define JAXOPS_INLINE [[gnu::always_inline]] inline

namespace jaxops::JAXOPS_ISA {

constexpr int kSubvectorBytes = 16;
#if defined(__AVX512BW__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif
#if defined(__AVX512BW__) || defined(__aarch64__)
constexpr int kVectorRegisters = 32;
#else
constexpr int kVectorRegisters = 16;
#endif

// kLanes is the number of lanes in a vector, and kNarrowLanes the number in a subvector.
template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);
template <class T>
constexpr int kNarrowLanes = kSubvectorBytes / sizeof(T);

template <class T, int Bytes>
struct VectorOf {
  typedef T type __attribute__((vector_size(Bytes)));
};
template <class T, int Bytes = kVectorBytes>
using Vector = typename VectorOf<T, Bytes>::type;
using Subvector = Vector<uint8_t, kSubvectorBytes>;

template <class T>
JAXOPS_INLINE T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
}

template <class T>
JAXOPS_INLINE void store(void* to, const T& value) {
  std::memcpy(to, &value, sizeof(T));
}

// Prefetches into L2. In L1, cache lines at a power-of-two stride would evict each other.
JAXOPS_INLINE void prefetch(const void* address) {
  __builtin_prefetch(address, 0, 2);
  // Without this empty statement, GCC deletes a loop that does nothing but prefetch.
  asm volatile("");
}

// Prefetches into L1, for memory that is needed very soon and is not at a power-of-two stride.
JAXOPS_INLINE void prefetch_into_l1(const void* address) { __builtin_prefetch(address, 0, 3); }

template <class Pick, class V, int... I>
JAXOPS_INLINE V shuffle(V a, V b, std::integer_sequence<int, I...>) {
#if defined(__clang__) || __GNUC__ >= 12
  return __builtin_shufflevector(a, b, Pick::source(I, sizeof...(I))...);
#else
  return __builtin_shuffle(a, b, decltype(a == b){Pick::source(I, sizeof...(I))...});
#endif
}

// Shuffles two vectors: lane i of the result is lane Pick::source(i, count) of `a` followed by `b`.
template <class Pick, class V>
JAXOPS_INLINE V shuffle(V a, V b) {
  return shuffle<Pick>(a, b, std::make_integer_sequence<int, sizeof(V) / sizeof(a[0])>{});
}

// The shuffle that interleaves the low (Half = 0) or high halves of each group of `Group` lanes.
template <int Group, int Half>
struct Zip {
  static constexpr int source(int i, int count) {
    return i / Group * Group + Half * Group / 2 + i % Group / 2 + i % 2 * count;
  }
};

// The shuffle that picks the even (Parity = 0) or odd lanes.
template <int Parity>
struct Unzip {
  static constexpr int source(int i, int) { return 2 * i + Parity; }
};

// Loads a vector whose subvector i comes from address(i). Inserting from memory needs no shuffle
// unit.
template <class V, class Address>
JAXOPS_INLINE V load_subvectors(Address&& address) {
  if constexpr (sizeof(V) == kSubvectorBytes) return load<V>(address(0));
#ifdef __AVX2__
  const auto part = [&](int i) { return load<__m128i>(address(i)); };
  if constexpr (sizeof(V) == 32) return (V)_mm256_set_m128i(part(1), part(0));
#endif
#ifdef __AVX512BW__
  if constexpr (sizeof(V) == 64) {
    const __m512i low = _mm512_castsi256_si512(_mm256_set_m128i(part(1), part(0)));
    return (V)_mm512_inserti32x4(_mm512_inserti32x4(low, part(2), 2), part(3), 3);
  }
#endif
}

// Loads one subvector from `address` into every subvector of a vector.
template <class V>
JAXOPS_INLINE V repeat_subvector(const void* address) {
#if defined(__AVX512BW__)
  return (V)_mm512_broadcast_f32x4(load<__m128>(address));
#elif defined(__AVX2__)
  return (V)_mm256_broadcast_ps(static_cast<const __m128*>(address));
#else
  return load<V>(address);
#endif
}

template <class V, class Address>
JAXOPS_INLINE void store_subvectors(V value, Address&& address) {
  if constexpr (sizeof(V) == kSubvectorBytes) store(address(0), value);
#ifdef __AVX2__
  if constexpr (sizeof(V) == 32) {
    store(address(0), _mm256_castsi256_si128((__m256i)value));
    store(address(1), _mm256_extracti128_si256((__m256i)value, 1));
  }
#endif
#ifdef __AVX512BW__
  if constexpr (sizeof(V) == 64) {
    store(address(0), _mm512_castsi512_si128((__m512i)value));
    store(address(1), _mm512_extracti32x4_epi32((__m512i)value, 1));
    store(address(2), _mm512_extracti32x4_epi32((__m512i)value, 2));
    store(address(3), _mm512_extracti32x4_epi32((__m512i)value, 3));
  }
#endif
}

// Gathers a vector (if `Read`) or scatters it, as points of `Bytes` each, with point i at
// address(i).
template <bool Read, int Bytes, class V, class Address>
JAXOPS_INLINE void move_scattered(V& value, Address&& address) {
  if constexpr (Bytes == kSubvectorBytes) {
    if constexpr (Read) {
      value = load_subvectors<V>(address);
    } else {
      store_subvectors(value, address);
    }
  } else {
    using Small = std::conditional_t<Bytes == 1, uint8_t, uint16_t>;
    using Point =
        std::conditional_t<Bytes == 8, double, std::conditional_t<Bytes == 4, float, Small>>;
    auto points = Read ? Vector<Point, sizeof(V)>{} : (Vector<Point, sizeof(V)>)value;
#pragma GCC unroll 16
    for (int i = 0; i < static_cast<int>(sizeof(V) / Bytes); ++i) {
      if constexpr (Read) {
        points[i] = load<Point>(address(i));
      } else {
        store<Point>(address(i), points[i]);
      }
    }
    value = (V)points;
  }
}

// Transposes the Side x Side matrix that `rows` hold in each subvector. Interleaving the first
// half of the rows with the second, log2(Side) times over, does that.
template <class V, int Side, int Remaining = Side>
JAXOPS_INLINE void transpose_subvectors(V (&rows)[Side]) {
  if constexpr (Remaining > 1) {
    V zipped[Side];
#pragma GCC unroll 8
    for (int i = 0; i < Side / 2; ++i) {
      zipped[2 * i] = shuffle<Zip<Side, 0>>(rows[i], rows[i + Side / 2]);
      zipped[2 * i + 1] = shuffle<Zip<Side, 1>>(rows[i], rows[i + Side / 2]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < Side; ++i) rows[i] = zipped[i];
    transpose_subvectors<V, Side, Remaining / 2>(rows);
  }
}

// Calls body(position) for blocks of `step` that cover [0, count), the last overlapping if it must.
template <class Body>
JAXOPS_INLINE void for_each_block(int64_t count, int64_t step, Body&& body) {
  for (int64_t position = 0; position < count; position += step) {
    body(smaller(position, count - step));
  }
}

// A memcpy for short runs, where calling the library would cost more than the copy.
JAXOPS_INLINE void copy_vectors(char* to, const char* from, int64_t bytes) {
  if (bytes >= kVectorBytes) {
    for_each_block(bytes, kVectorBytes,
                   [&](int64_t at) { store(to + at, load<Vector<char>>(from + at)); });
  } else if (bytes >= kSubvectorBytes) {
    for_each_block(bytes, kSubvectorBytes,
                   [&](int64_t at) { store(to + at, load<Subvector>(from + at)); });
  } else {
    std::memcpy(to, from, bytes);
  }
}

// stream_vectors copies whole, aligned cache lines with stores that bypass the cache. Other threads
// see them after finish_streaming.
#ifdef __AVX2__
constexpr bool kHasStreamingStores = true;
JAXOPS_INLINE void stream_vectors(char* to, const char* from, int64_t bytes) {
  for (int64_t at = 0; at < bytes; at += sizeof(__m256i)) {
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to + at), load<__m256i>(from + at));
  }
}
JAXOPS_INLINE void finish_streaming() { _mm_sfence(); }
#else
constexpr bool kHasStreamingStores = false;
JAXOPS_INLINE void stream_vectors(char* to, const char* from, int64_t bytes) {
  copy_vectors(to, from, bytes);
}
JAXOPS_INLINE void finish_streaming() {}
#endif

}  // namespace jaxops::JAXOPS_ISA
