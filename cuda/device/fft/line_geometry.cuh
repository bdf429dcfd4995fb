// A geometry says which lines a block owns, how its threads are mapped onto them, and where they
// lie in shared memory. Neighbouring threads always take neighbours in global memory:
//
//   rows: threads run along a line       columns: threads run across the lines
//     line 0   t0 t1 t2 t3 t0 t1 ...       point 0   t0 t1 t2 t3
//     line 1   t4 t5 t6 t7 t4 t5 ...       point 1   t4 t5 t6 t7
//
// RunTimeGeometry serves any length. FixedGeometry is compiled for one single-precision power of
// two, and runs the same source in a third fewer instructions.
#pragma once

#include "common/math/butterfly.h"
#include "cuda/device/fft/tile_size.cuh"
#include "cuda/device/indexing.cuh"

namespace jaxops {

struct RunTimeStage {
  int radix, stride;
  Divisor<int32_t> parts, sub_length;
  int butterflies, twiddle_offset;
};

// The geometry whose length and stages are kernel parameters. If `PowersOfTwo`, the kernel is
// compiled without the butterflies of other radices.
template <bool PowersOfTwo = false>
struct RunTimeGeometry {
  static constexpr bool kFixed = false, kContiguous = false, kHasConstantTwiddles = false;

  TileSize size;
  int length, part_pitch;
  Divisor<int32_t> part_length, minor_threads;
  int stage_count;
  RunTimeStage stages[kMaxStages];
  const uint16_t* output_slots;

  __device__ TileSize tile() const { return size; }
  __device__ unsigned tile_index() const { return blockIdx.x; }
  __device__ int output_slot(int point) const { return __ldg(output_slots + point); }

  // Calls body(stage, registers for one butterfly) for stage `Index`. A negative index counts from
  // the last stage.
  template <int Index, class T, class Body>
  __device__ __forceinline__ void with_stage(Body&& body) const {
    with_radix<T>(stages[Index < 0 ? stage_count + Index : Index], body);
  }

  // Calls body(stage, registers) for every stage but the first `begin` and the last `trim`.
  template <class T, bool Backwards, class Body>
  __device__ __forceinline__ void for_stages(int begin, int trim, Body&& body) const {
#pragma unroll 1
    for (int i = begin; i < stage_count - trim; ++i) {
      with_radix<T>(stages[Backwards ? stage_count - trim - 1 + begin - i : i], body);
    }
  }

 private:
  template <class T, class Body>
  __device__ __forceinline__ static void with_radix(const RunTimeStage& stage, Body&& body) {
    switch (stage.radix) {
#define JAXOPS_RADIX_CASE(N)                            \
  case N:                                               \
    if constexpr (!PowersOfTwo || (N & (N - 1)) == 0) { \
      Complex<T> values[N];                             \
      body(stage, values);                              \
    }                                                   \
    break;
      JAXOPS_FOR_EACH_RADIX(JAXOPS_RADIX_CASE)
#undef JAXOPS_RADIX_CASE
    }
  }
};

template <int Length, int Index, int Rest = 1>
struct FixedStage {
  static constexpr StageLayout kLayout = stage_layout(Length, fused_radices(Length / Rest), Index);
  static constexpr int radix = kLayout.radix, stride = kLayout.stride;
  static constexpr int butterflies = Length / radix, twiddle_offset = kLayout.twiddle_offset;
  FixedDivisor<kLayout.parts> parts;
  FixedDivisor<kLayout.sub_length> sub_length;
};

// The stages of a geometry whose length is known at compile time. They leave transforms of `Rest`
// consecutive slots undone.
template <int Length, int Rest = 1>
struct FixedStages {
  static constexpr bool kFixed = true, kHasConstantTwiddles = false;
  static constexpr int length = Length, stage_count = fused_radices(length / Rest).count;
  static constexpr int kFirstRadix = fused_radices(length / Rest).first();
  static constexpr int part_pitch = part_pitch_of(length / kFirstRadix);

  FixedDivisor<length / kFirstRadix> part_length;

  __device__ int output_slot(unsigned point) const {
    int slot = 0;
    unroll<stage_count>([&](auto index) {
      using Stage = FixedStage<length, decltype(index)::value, Rest>;
      slot += point % Stage::radix * Stage::stride;
      point /= Stage::radix;
    });
    return slot + point % Rest;
  }

  template <int Index, class T, class Body>
  __device__ __forceinline__ void with_stage(Body&& body) const {
    using Stage = FixedStage<length, (Index + stage_count) % stage_count, Rest>;
    Complex<T> values[Stage::radix];
    body(Stage{}, values);
  }

  template <class T, bool Backwards, class Body>
  __device__ __forceinline__ void for_stages(int begin, int trim, Body&& body) const {
    unroll<stage_count>([&](auto step) {
      constexpr int kIndex =
          Backwards ? stage_count - 1 - decltype(step)::value : decltype(step)::value;
      if (kIndex >= begin && kIndex < stage_count - trim) with_stage<kIndex, T>(body);
    });
  }
};

template <int Bits, bool SideBySide>
struct FixedGeometry : FixedStages<1 << Bits> {
  static constexpr bool kContiguous = !SideBySide;
  JAXOPS_HOST_DEVICE static constexpr TileSize tile() {
    return tile_size(1 << Bits, FixedStages<1 << Bits>::kFirstRadix, sizeof(Complex<float>),
                     SideBySide);
  }
  static_assert(tile().threads_per_line * cuda_tuning::kPointsPerThread == 1 << Bits);

  FixedDivisor<SideBySide ? tile().lines : tile().threads_per_line> minor_threads;

  __device__ unsigned tile_index() const { return blockIdx.x; }
};

}  // namespace jaxops
