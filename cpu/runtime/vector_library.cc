#include "cpu/runtime/vector_library.h"

#include <dlfcn.h>

#include "common/base/errors.h"

namespace jaxops {

void* vector_function(const char* name, int arguments, int real_size, int vector_bytes) {
  static void* const library = dlopen("libmvec.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return nullptr;
  // The vector function ABI names each instruction set by a letter.
#ifdef __aarch64__
  const char set = 'n';
#else
  const char set = vector_bytes == 64 ? 'e' : vector_bytes == 32 ? 'd' : 'b';
#endif
  const std::string symbol =
      concat("_ZGV", set, "N", vector_bytes / real_size, std::string(arguments, 'v'), "_", name,
             real_size == 4 ? "f" : "");
  return dlsym(library, symbol.c_str());
}

}  // namespace jaxops
