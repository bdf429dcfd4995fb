#include "cpu/runtime/constant_pages.h"

#if defined(__linux__) && defined(__x86_64__)
#include <link.h>

namespace jaxops {
namespace {

constexpr size_t kPageBytes = 4096;
constexpr char kAnyConstant[] = "jaxops";

// The sanitizer would take the reads for ones of its guards between the constants.
[[gnu::no_sanitize_address]] int read_own_segment(dl_phdr_info* module, size_t, void*) {
  const auto own = reinterpret_cast<ElfW(Addr)>(kAnyConstant);
  for (int i = 0; i < module->dlpi_phnum; ++i) {
    const ElfW(Phdr) & segment = module->dlpi_phdr[i];
    const ElfW(Addr) begin = module->dlpi_addr + segment.p_vaddr, end = begin + segment.p_memsz;
    if (segment.p_type != PT_LOAD || own < begin || own >= end) continue;
    for (auto page = begin - begin % kPageBytes; page < end; page += kPageBytes)
      static_cast<void>(*reinterpret_cast<const volatile char*>(page));
    return 1;
  }
  return 0;
}

}  // namespace

void map_constant_pages() { dl_iterate_phdr(read_own_segment, nullptr); }

}  // namespace jaxops
#else
void jaxops::map_constant_pages() {}
#endif
