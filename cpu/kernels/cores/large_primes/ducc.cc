// ducc0's own instantiation files are not under its BSD licence, so its templates are used here.
#include "cpu/kernels/cores/large_primes/ducc.h"

#include <utility>

#include "ducc0/infra/simd.h"

namespace ducc = ::DUCC0_NAMESPACE;

// ducc0 compiles each pass for every vector width that exists, but only the widest is used here.
// Its transforms find this definition of simd_exists before their own, which rules out the other
// widths.
namespace DUCC0_NAMESPACE::detail_fft {
template <class T, size_t Lanes>
constexpr bool simd_exists = Lanes == jaxops::JAXOPS_ISA::kLanes<T> && ducc::simd_exists<T, Lanes>;
}

#include "ducc0/fft/fft1d_impl.h"

// execStatic is the only threading call in ducc0's transforms. This serial definition keeps ducc0's
// own thread pool out of the module.
void ducc::detail_threading::execStatic(size_t count, size_t, size_t,
                                        std::function<void(Scheduler&)> body) {
  struct WholeRange : Scheduler {
    Range left;

    size_t num_threads() const override { return 1; }
    size_t thread_num() const override { return 0; }
    Range getNext() override { return std::exchange(left, {}); }
  } scheduler;
  scheduler.left = {0, count};
  body(scheduler);
}

namespace jaxops::JAXOPS_ISA {

template <class T>
struct DuccFft<T>::Plan : ducc::detail_fft::pocketfft_c<T> {
  using ducc::detail_fft::pocketfft_c<T>::pocketfft_c;
};

template <class T>
DuccFft<T>::DuccFft(int64_t length) : plan_(std::make_unique<Plan>(length)) {}

template <class T>
DuccFft<T>::~DuccFft() = default;

template <class T>
int64_t DuccFft<T>::footprint() const {
  return plan_->footprint();
}

template <class T>
int64_t DuccFft<T>::work_size() const {
  return plan_->bufsize();
}

template <class T>
Points<T>* DuccFft<T>::run(Points<T>* points, bool inverse, T scale, Points<T>* work) const {
  using Point = ducc::Cmplx<typename ducc::simd_select<T, kLanes<T>>::type>;
  return reinterpret_cast<Points<T>*>(plan_->exec(reinterpret_cast<Point*>(points),
                                                  reinterpret_cast<Point*>(work), scale, !inverse));
}

template class DuccFft<float>;
template class DuccFft<double>;

}  // namespace jaxops::JAXOPS_ISA
