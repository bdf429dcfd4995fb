// The Load and Store of the copies around cuFFT. Here a line is all that one transform covers: a
// box of up to three axes, whose points are numbered in row-major order.
#pragma once

#include "cuda/device/line_pass.cuh"

namespace jaxops {

template <class Index>
struct BoxView {
  struct Axis {
    Divisor<Index> count;
    Index present;   // The array has the indices below this one; the others are padding.
    int64_t stride;  // The unit is one element of the array.
  };

  Address address;
  bool is_real;
  int rank;
  Axis axes[3];  // The innermost axis comes first.
  // In a half spectrum, the innermost axis's bins from 1 to interior_end - 1 are interior: they are
  // neither DC nor Nyquist.
  Index interior_end;
  LineOrigins<Index> origins;  // The unit is one element of the array.

  struct Place {
    int64_t offset;
    bool is_present, is_interior;
  };

  // Returns where a point lies. If `Mirrored`, the point's indices along the outer axes are negated
  // first, which gives its Hermitian partner.
  template <bool Mirrored = false>
  __device__ __forceinline__ Place place_of(int64_t origin, Index point) const {
    Place place{origin, true, false};
#pragma unroll
    for (int i = 0; i < 3; ++i) {
      if (i >= rank) break;
      Index index = point;
      if (i + 1 < rank) {
        point = axes[i].count.divide(index).quotient;
        index -= point * axes[i].count.value();
      }
      if (i == 0) place.is_interior = index > 0 && index < interior_end;
      if (Mirrored && i > 0 && index > 0) index = axes[i].count.value() - index;
      place.is_present &= index < axes[i].present;
      place.offset += index * axes[i].stride;
    }
    return place;
  }
};

// The Load of a box. It pads with zeros, and gives real points an imaginary part of zero.
template <class T, class Index>
struct BoxLoad {
  static constexpr Access kAccess = Access::kPoints;

  BoxView<Index> view;
  // Whether to load only the Hermitian part of the planes at DC and Nyquist. NumPy's result depends
  // only on that part, while cuFFT's is undefined unless those planes are Hermitian.
  bool makes_hermitian;

  struct Line {
    const BoxLoad& load;
    const T* data;
    int64_t origin;

    __device__ __forceinline__ Complex<T> fetch(typename BoxView<Index>::Place place) const {
      if (!place.is_present) return {0, 0};
      if (load.view.is_real) return {data[place.offset], 0};
      return reinterpret_cast<const Complex<T>*>(data)[place.offset];
    }

    __device__ __forceinline__ void read(Index point, int, Complex<T> (&value)[1]) const {
      const auto place = load.view.place_of(origin, point);
      if (!load.makes_hermitian || place.is_interior) {
        value[0] = fetch(place);
        return;
      }
      const auto mirror = load.view.template place_of<true>(origin, point);
      value[0] = (fetch(place) + fetch(mirror).conj()) * T(0.5);
      if (place.is_present && mirror.is_present && place.offset == mirror.offset) value[0].im = 0;
    }
  };

  template <class G>
  __device__ Line open(const G&, const Buffers& buffers, Index line) const {
    return {*this, reinterpret_cast<const T*>(buffers[view.address]), view.origins.at(line)};
  }
};

// The Store of a box. It scales each point, may conjugate it, and keeps only its real part if the
// array is real.
template <class T, class Index>
struct BoxStore {
  static constexpr Access kAccess = Access::kPoints;

  BoxView<Index> view;
  T end_weight, interior_weight, imaginary_sign;

  struct Line {
    const BoxStore& store;
    T* data;
    int64_t origin;

    __device__ __forceinline__ void write(Index point, int, const Complex<T> (&values)[1]) const {
      const auto place = store.view.place_of(origin, point);
      const Complex<T> value =
          values[0] * (place.is_interior ? store.interior_weight : store.end_weight);
      if (store.view.is_real) {
        data[place.offset] = value.re;
      } else {
        reinterpret_cast<Complex<T>*>(data)[place.offset] = {value.re,
                                                             value.im * store.imaginary_sign};
      }
    }
    __device__ void close(Index, Index) const {}
  };

  template <class G>
  __device__ Line open(const G&, const Buffers& buffers, Index line) const {
    return {*this, reinterpret_cast<T*>(buffers[view.address]), view.origins.at(line)};
  }
};

// Presents a whole complex array as one line, for the copy that only scales. It serves as Load and
// as Store.
template <class T>
struct DenseLine {
  static constexpr Access kAccess = Access::kPoints;

  Address address;
  T weight = 1;

  struct Line {
    Complex<T>* data;
    T weight;

    __device__ void read(int64_t point, int, Complex<T> (&value)[1]) const {
      value[0] = data[point];
    }
    __device__ void write(int64_t point, int, const Complex<T> (&value)[1]) const {
      data[point] = value[0] * weight;
    }
    __device__ void close(int64_t, int64_t) const {}
  };

  template <class G>
  __device__ Line open(const G&, const Buffers& buffers, int64_t) const {
    return {reinterpret_cast<Complex<T>*>(buffers[address]), weight};
  }
};

}  // namespace jaxops
