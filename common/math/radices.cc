#include "common/math/radices.h"

namespace jaxops {
namespace {

#define JAXOPS_LIST_ENTRY(radix) radix,
constexpr int kRadices[] = {JAXOPS_FOR_EACH_RADIX(JAXOPS_LIST_ENTRY)};
#undef JAXOPS_LIST_ENTRY

void search(int64_t rest, std::vector<int>& chosen, std::vector<int>& best) {
  if (rest == 1) {
    if (best.empty() || chosen.size() < best.size() ||
        (chosen.front() == best.front() && chosen.back() > best.back())) {
      best = chosen;
    }
    return;
  }
  if (!best.empty() && chosen.size() >= best.size()) return;
  for (int radix : kRadices) {
    if (rest % radix != 0 || (!chosen.empty() && radix > chosen.back())) continue;
    chosen.push_back(radix);
    search(rest / radix, chosen, best);
    chosen.pop_back();
  }
}

}  // namespace

bool has_radices(int64_t length) {
  for (int radix : kRadices) {
    while (length % radix == 0) length /= radix;
  }
  return length == 1;
}

std::vector<int> choose_radices(int64_t length) {
  std::vector<int> chosen, best;
  search(length, chosen, best);
  return best;
}

}  // namespace jaxops
