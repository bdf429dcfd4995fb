// Compiles fused kernels with NVRTC, which is loaded on first use.
#pragma once

#include <memory>
#include <string>
#include <vector>

namespace jaxops {

// NVRTC's files, to take in place of the system's, and the folder of the cache, which may be empty.
void configure_compiler(std::vector<std::string> libraries, std::string cache_folder);

// Empty if NVRTC can compile for that architecture, such as 90.
std::string why_no_compiler(int architecture);

// The machine code, from memory or from disk if it is there. Threads that ask for the same source
// wait for the first of them.
std::shared_ptr<const std::string> compile(const std::string& source, int architecture);

// The name and the text of each header that the source may include. CMake writes the list.
extern const std::vector<std::pair<const char*, const char*>> kDeviceHeaders;

}  // namespace jaxops
