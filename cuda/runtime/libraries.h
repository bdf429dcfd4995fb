// Opens NVIDIA's libraries on first use. None is linked, so that one module serves CUDA 12 and 13,
// and loads on a machine that has neither.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace jaxops {

// Maps each library's name to the files to open in turn. The last file is the library itself. The
// earlier files are its dependencies, or a copy to prefer to the system's, and may be missing.
using LibraryFiles = std::map<std::string, std::vector<std::string>>;

void set_library_files(LibraryFiles files);

// Returns the address of a library's function. It throws if either cannot be found.
void* symbol_of(const char* library, const char* function);

}  // namespace jaxops

// Gives a pointer to a library's function, with the type that the library's header declares.
#define JAXOPS_SYMBOL(library, function)                                                \
  [] {                                                                                  \
    static const auto address =                                                         \
        reinterpret_cast<decltype(&function)>(::jaxops::symbol_of(library, #function)); \
    return address;                                                                     \
  }()

#define JAXOPS_CUDNN(function) JAXOPS_SYMBOL("cuDNN", function)
#define JAXOPS_CUFFT(function) JAXOPS_SYMBOL("cuFFT", function)
#define JAXOPS_DRIVER(function) JAXOPS_SYMBOL("the CUDA driver", function)
#define JAXOPS_NVRTC(function) JAXOPS_SYMBOL("NVRTC", function)
