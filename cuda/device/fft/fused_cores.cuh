// The cores of a fused kernel's transforms. Each is a forward complex transform of `kLength`
// points, on a LineTile. common/fusion/gpu_core.h picks one for a length, and makes its table: the
// twiddles of its stages, and then what else it needs. A core has:
//
//   kInputs, kOutputs             how many points it takes and gives, from the first on
//   Stages, First                 the stages of its LineTile, and the first of them
//   input(table, point, value)    what the first stage takes for a point of the line
//   finish(line, table)           runs what follows the first stage
//   result(line, point)           the slot of a result, after `finish`. Point kLength is point 0
//   finish_into(line, table, f)   may replace `finish`, and calls f(first point, step, values)
#pragma once

#include "common/math/primes.h"
#include "cuda/device/fft/line_tile.cuh"

namespace jaxops {

// Whether the point `first + leg * step` of a butterfly is below `count`. `first` is below `step`,
// so this is known at compile time for all legs but one.
__device__ __forceinline__ bool is_below(int count, int first, int leg, int step) {
  return leg * step < count && ((leg + 1) * step <= count || first + leg * step < count);
}

// The core for a length that is a product of the radices.
template <int Length, int Rest = 1>
struct StagedCore {
  using Stages = FixedStages<Length, Rest>;
  using First = FixedStage<Length, 0, Rest>;
  using Last = FixedStage<Length, Stages::stage_count - 1, Rest>;
  static constexpr int kLength = Length, kInputs = Length, kOutputs = Length;
  static constexpr int kTwiddles = Last::twiddle_offset + twiddle_count(Last::radix, Rest);

  template <class T>
  __device__ __forceinline__ static Complex<T> input(const Complex<T>*, int, Complex<T> value) {
    return value;
  }

  template <class Line, class T>
  __device__ __forceinline__ static void finish(const Line& line, const Complex<T>*) {
    line.run_stages(1, 0);
  }

  template <class Line, class T, class Store>
  __device__ __forceinline__ static void finish_into(const Line& line, const Complex<T>*,
                                                     Store&& store) {
    line.run_stages(1, 1);
    line.run_last_stage(store);
  }

  template <class Line>
  __device__ __forceinline__ static auto& result(const Line& line, unsigned point) {
    return line.output(point);
  }
};

// The core for a length with one factor `Prime` that is too large for a thread's registers. The
// last stage is then a product with the prime's DFT matrix, of which a thread computes `Pairs`
// pairs of results, k and Prime - k.
//
// Inputs and results are taken in the order of the powers of a primitive root g, as in Rader's
// method. Entry (j, k) of the matrix then depends only on j + k, so a thread needs just one new
// entry for each pair of inputs. The table lists them: exp(-2 pi i g^t / Prime), for each t.
template <int Length, int Prime, int Pairs>
struct PrimeCore : StagedCore<Length, Prime> {
  template <class Line, class T>
  __device__ __forceinline__ static void finish(const Line& line, const Complex<T>* table) {
    line.run_stages(1, 0);
    const bool has_work = line.thread() < kGroups * kButterflies;
    const int group = static_cast<unsigned>(line.thread()) / kButterflies;
    Complex<T>* const first = &line.output(static_cast<unsigned>(line.thread()) % kButterflies);
    const int pitch = line.geometry().tile().slot_pitch;
    Complex<T> total{}, even[Pairs] = {}, odd[Pairs] = {};
    if (has_work) {
      const Complex<T>* entries = table + PrimeCore::kTwiddles + group * Pairs;
      Complex<T> window[Pairs];
      total = first[0];
#pragma unroll
      for (int k = 0; k < Pairs; ++k) even[k] = total, window[k] = load_constant(entries++);
      unsigned index = 1;
      // After `Pairs` inputs, the window's entries are in the same registers again.
      const auto add_inputs = [&](int count) {
#pragma unroll
        for (int j = 0; j < count; ++j, index = index * kRoot % Prime) {
          const Complex<T> low = first[index * pitch], high = first[(Prime - index) * pitch];
          const Complex<T> sum = low + high, difference = low - high;
          total = total + sum;
#pragma unroll
          for (int k = 0; k < Pairs; ++k) {
            even[k] = even[k] + sum * window[(j + k) % Pairs].re;
            odd[k] = odd[k] + difference * window[(j + k) % Pairs].im;
          }
          window[j] = load_constant(entries++);
        }
      };
#pragma unroll 1
      for (int round = 0; round < kHalf / Pairs; ++round) add_inputs(Pairs);
      add_inputs(kHalf % Pairs);
    }
    __syncthreads();
    if (has_work) {
      if (group == 0) first[0] = total;
      unsigned index = first_result(group);
#pragma unroll
      for (int k = 0; k < Pairs; ++k, index = index * kRoot % Prime) {
        if ((kGroups - 1) * Pairs + k >= kHalf && group * Pairs + k >= kHalf) continue;
        first[index * pitch] = even[k] + odd[k].times_i();
        first[(Prime - index) * pitch] = even[k] - odd[k].times_i();
      }
    }
    __syncthreads();
  }

 private:
  static constexpr int kHalf = Prime / 2, kRoot = primitive_root(Prime);
  // A butterfly is shared by one thread of each group.
  static constexpr int kGroups = ceil_div(kHalf, Pairs), kButterflies = Length / Prime;

  __device__ __forceinline__ static unsigned first_result(int group) {
    constexpr unsigned kStep = power_modulo(kRoot, Pairs, Prime);
    unsigned index = 1;
#pragma unroll
    for (unsigned other = 1, power = kStep; other < kGroups; ++other, power = power * kStep % Prime)
      index = other == group ? power : index;
    return index;
  }
};

// The core for any length, by Bluestein's method: a circular convolution of `Padded` points,
// between two products with the chirp exp(-pi i j^2 / Length). The table has the chirp, and then
// the spectrum of the convolution's filter.
//
// The second transform runs the stages backwards, so the spectrum stays in registers between the
// two. It is a forward transform between two conjugations.
template <int Length, int Padded, int Inputs, int Outputs>
struct ChirpCore : StagedCore<Padded> {
  static constexpr int kLength = Length, kInputs = Inputs, kOutputs = Outputs;

  template <class T>
  __device__ __forceinline__ static Complex<T> input(const Complex<T>* table, int point,
                                                     Complex<T> value) {
    return value * load_constant(table + ChirpCore::kTwiddles + point);
  }

  template <class Line, class T>
  __device__ __forceinline__ static void finish(const Line& line, const Complex<T>* table) {
    finish_into(line, table, [&](int first, int step, const auto& values) {
#pragma unroll
      for (int i = 0; i < count_of(values); ++i) {
        if (first + i * step < Outputs) (&line.input(first))[i * pitch(line)] = values[i];
      }
    });
    __syncthreads();
  }

  // The values at points from `Outputs` on mean nothing.
  template <class Line, class T, class Store>
  __device__ __forceinline__ static void finish_into(const Line& line, const Complex<T>* table,
                                                     Store&& store) {
    line.run_stages(1, 1);
    line.run_last_stage([&](int first, int step, auto& values) {
      const Complex<T>* const filter = table + ChirpCore::kTwiddles + Length + first;
#pragma unroll
      for (int i = 0; i < count_of(values); ++i)
        values[i] = (values[i] * load_constant(filter + i * step)).conj();
      butterfly<T>(values);
      line.scatter(&line.output(first), 1, values);
    });
    __syncthreads();
    // The assembler would keep the first transform's factors for the second, and spill them. It
    // does not know that `blockIdx.y` is 0, and so reads them again.
    const Complex<T>* const again = table + blockIdx.y;
    const Line second = line.with_twiddles(again);
    second.run_stages_backwards();
    second.run_first_stage_backwards([&](int first, int step, auto& values) {
#pragma unroll
      for (int i = 0; i < count_of(values); ++i) {
        if (is_below(Outputs, first, i, step))
          values[i] = input(again, first + i * step, values[i].conj());
      }
      store(first, step, values);
    });
  }

  template <class Line>
  __device__ __forceinline__ static auto& result(const Line& line, unsigned point) {
    return line.input(point == Length ? 0 : point);
  }

 private:
  template <class Line>
  __device__ static int pitch(const Line& line) {
    return ChirpCore::First::stride * line.geometry().tile().slot_pitch;
  }
};

}  // namespace jaxops
