// Compiles fused kernels with NVRTC, which is loaded on first use.
#pragma once

#include <memory>
#include <string>
#include <vector>

namespace jaxops {

// Sets the folder of the disk cache. An empty name turns that cache off.
void set_cache_folder(std::string folder);

int nvrtc_version();  // Returns a number such as 12040 for version 12.4.

// Throws if NVRTC is missing, or cannot compile for that architecture, such as 90.
void check_compiler(int architecture);

// Returns the source's machine code, from the cache in memory or on disk if it is there. Threads
// that ask for the same source at once wait for the first of them to compile it.
std::shared_ptr<const std::string> compile(const std::string& source, int architecture);

// The name and the text of each header that the source may include. CMake writes the list.
extern const std::vector<std::pair<const char*, const char*>> kDeviceHeaders;

}  // namespace jaxops
