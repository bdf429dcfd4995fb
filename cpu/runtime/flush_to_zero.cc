#include "cpu/runtime/flush_to_zero.h"

#include <cfenv>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace jaxops {

#ifdef __x86_64__

constexpr unsigned kRangeFlags = _MM_EXCEPT_UNDERFLOW | _MM_EXCEPT_OVERFLOW;

// Only results are flushed. Subnormal operands are still read as they are, since no flag would
// report their loss.
FlushToZero::FlushToZero() { _mm_setcsr((_mm_getcsr() | _MM_FLUSH_ZERO_ON) & ~kRangeFlags); }
FlushToZero::~FlushToZero() { _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_OFF); }
bool FlushToZero::has_left_range() const { return _mm_getcsr() & kRangeFlags; }
void FlushToZero::clear_flags() { _mm_setcsr(_mm_getcsr() & ~kRangeFlags); }

#else

FlushToZero::FlushToZero() { clear_flags(); }
FlushToZero::~FlushToZero() = default;
bool FlushToZero::has_left_range() const { return std::fetestexcept(FE_UNDERFLOW | FE_OVERFLOW); }
void FlushToZero::clear_flags() { std::feclearexcept(FE_UNDERFLOW | FE_OVERFLOW); }

#endif

}  // namespace jaxops
