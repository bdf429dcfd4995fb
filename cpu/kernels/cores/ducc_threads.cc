// Runs ducc0's parallel loops on our workers, so that it never starts threads of its own. It has
// such loops only inside the transform of a single long line.
#include <utility>

#include "cpu/kernels/cores/ducc.h"

namespace jaxops::JAXOPS_ISA {
namespace {

thread_local const Threads* lent_threads = nullptr;

class SingleRange : public ducc::Scheduler {
 public:
  SingleRange(size_t begin, size_t end) : range_(begin, end) {}
  size_t num_threads() const override { return 1; }
  size_t thread_num() const override { return 0; }
  ducc::detail_threading::Range getNext() override { return std::exchange(range_, {}); }

 private:
  ducc::detail_threading::Range range_;
};

}  // namespace

LendThreads::LendThreads(const Threads& threads) { lent_threads = &threads; }
LendThreads::~LendThreads() { lent_threads = nullptr; }

}  // namespace jaxops::JAXOPS_ISA

// The only threading call that the plans make. Defining it here keeps ducc0's own pool out.
void DUCC0_NAMESPACE::detail_threading::execStatic(size_t count, size_t workers, size_t,
                                                   std::function<void(Scheduler&)> body) {
  using namespace jaxops::JAXOPS_ISA;
  const auto run = [&](int, int64_t begin, int64_t end) {
    SingleRange range(begin, end);
    body(range);
  };
  if (workers <= 1 || lent_threads == nullptr) return run(0, 0, count);
  lent_threads->for_ranges(static_cast<int>(workers), count, run);
}
