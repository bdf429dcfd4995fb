#include "cuda/runtime/libraries.h"

#include <dlfcn.h>

#include "common/base/errors.h"

namespace jaxops {
namespace {

LibraryFiles& library_files() {
  // The table is never destroyed, because other threads may still compile when the process ends.
  static auto& files = *new LibraryFiles;
  return files;
}

}  // namespace

void set_library_files(LibraryFiles files) { library_files() = std::move(files); }

void* symbol_of(const char* library, const char* function) {
  void* handle = nullptr;
  for (const std::string& file : library_files().at(library))
    handle = dlopen(file.c_str(), RTLD_NOW);
  void* const symbol = handle ? dlsym(handle, function) : nullptr;
  if (!symbol) throw std::runtime_error(concat(library, " cannot be loaded: ", dlerror()));
  return symbol;
}

}  // namespace jaxops
