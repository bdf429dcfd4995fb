// A fused kernel's pointwise loop, as two functions: one fetches a point's operands from global
// memory, and the other computes and stores.
//
// The compiler moves no load ahead of a store or a branch, so a thread would wait for each of its
// points in turn. Here it fetches a batch of points before it computes the first.
#pragma once

namespace jaxops {

// A point of one of the tile's lines.
struct Place {
  unsigned line;
  int point;
};

template <class T, int Count>
struct Fetched {
  T reals[Count];
};

template <int Batch, class Fetch, class Compute>
struct Pointwise {
  Fetch fetch;
  Compute compute;

  // Calls use(i, place, fetched) for each i below `Count` for which has(i) holds.
  template <int Count, bool Unrolls = true, class Has, class PlaceOf, class Use>
  __device__ __forceinline__ void for_each(Has&& has, PlaceOf&& place_of, Use&& use) const {
#pragma unroll Unrolls ? (Count + Batch - 1) / Batch : 1
    for (int first = 0; first < Count; first += Batch) {
      decltype(fetch(Place{})) fetched[Batch] = {};
#pragma unroll
      for (int i = 0; i < Batch; ++i) {
        if (first + i < Count && has(first + i)) fetched[i] = fetch(place_of(first + i));
      }
#pragma unroll
      for (int i = 0; i < Batch; ++i) {
        if (first + i < Count && has(first + i)) use(first + i, place_of(first + i), fetched[i]);
      }
    }
  }

  // Returns what `compute` returns, for `decltype`.
  __device__ auto example() const { return compute(Place{}, fetch(Place{})); }
};

template <int Batch, class Fetch, class Compute>
__device__ __forceinline__ Pointwise<Batch, Fetch, Compute> pointwise(Fetch fetch,
                                                                      Compute compute) {
  return {fetch, compute};
}

// Returns a loop that reads nothing from global memory.
template <class Compute>
__device__ __forceinline__ auto pointwise(Compute compute) {
  return pointwise<1>([](Place) { return 0; }, compute);
}

}  // namespace jaxops
