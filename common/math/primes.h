// The little number theory that transforms of lengths with a large prime factor need.
#pragma once

#include "common/math/integers.h"

namespace jaxops {

JAXOPS_HOST_DEVICE constexpr int64_t largest_prime_factor(int64_t number) {
  for (int64_t factor = 2; factor * factor <= number; ++factor) {
    while (number % factor == 0 && number > factor) number /= factor;
  }
  return number;
}

JAXOPS_HOST_DEVICE constexpr int64_t power_modulo(int64_t base, int64_t exponent, int64_t modulus) {
  int64_t power = 1;
  for (; exponent > 0; exponent /= 2, base = base * base % modulus) {
    if (exponent % 2) power = power * base % modulus;
  }
  return power;
}

// Returns the least number whose powers, modulo an odd prime, run through all of 1 to prime - 1.
JAXOPS_HOST_DEVICE constexpr int64_t primitive_root(int64_t prime) {
  for (int64_t candidate = 2;; ++candidate) {
    int64_t rest = prime - 1;
    for (; rest > 1; rest /= largest_prime_factor(rest)) {
      if (power_modulo(candidate, (prime - 1) / largest_prime_factor(rest), prime) == 1) break;
    }
    if (rest == 1) return candidate;
  }
}

}  // namespace jaxops
