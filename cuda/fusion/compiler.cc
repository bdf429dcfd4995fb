#include "cuda/fusion/compiler.h"

#include <nvrtc.h>

#include <algorithm>
#include <mutex>

#include "common/base/disk_cache.h"
#include "common/base/errors.h"
#include "common/base/lru_cache.h"
#include "cuda/runtime/libraries.h"

namespace jaxops {
namespace {

constexpr size_t kMaxKernelsInMemory = 512;
constexpr int64_t kMaxBytesOnDisk = 256 << 20;

std::string& cache_folder() {
  static auto& folder = *new std::string;
  return folder;
}

// Reads a program's machine code or its log, through NVRTC's pair of functions for that.
std::string read_output(nvrtcProgram program, decltype(&nvrtcGetCUBINSize) get_size,
                        decltype(&nvrtcGetCUBIN) get) {
  size_t size = 0;
  get_size(program, &size);
  std::string output(size, '\0');
  get(program, output.data());
  return output;
}

std::vector<std::string> options_for(int architecture) {
  std::vector<std::string> options = {
      "--std=c++17", concat("--gpu-architecture=sm_", architecture),
      // NVRTC treats a generic lambda as host code, unless device code is the default.
      "-default-device",
      // NVRTC would lift the stack limit of the whole process, and of any child started meanwhile.
      "--modify-stack-limit=false"};
  // From 12.9 on, it would keep a copy in the driver's cache, out of reach of JAXOPS_CACHE_DIR.
  if (nvrtc_version() >= 12090) options.push_back("--no-cache");
  return options;
}

std::string run_nvrtc(const std::string& source, int architecture) {
  std::vector<const char*> names, texts, options;
  for (const auto& [name, text] : kDeviceHeaders) names.push_back(name), texts.push_back(text);
  const std::vector<std::string> flags = options_for(architecture);
  for (const std::string& flag : flags) options.push_back(flag.c_str());
  nvrtcProgram program = nullptr;
  nvrtcResult status =
      JAXOPS_NVRTC(nvrtcCreateProgram)(&program, source.c_str(), "jaxops_fused.cu",
                                       static_cast<int>(names.size()), texts.data(), names.data());
  if (status == NVRTC_SUCCESS) {
    status = JAXOPS_NVRTC(nvrtcCompileProgram)(program, static_cast<int>(options.size()),
                                               options.data());
  }
  const std::string result =
      status == NVRTC_SUCCESS
          ? read_output(program, JAXOPS_NVRTC(nvrtcGetCUBINSize), JAXOPS_NVRTC(nvrtcGetCUBIN))
          : read_output(program, JAXOPS_NVRTC(nvrtcGetProgramLogSize),
                        JAXOPS_NVRTC(nvrtcGetProgramLog));
  JAXOPS_NVRTC(nvrtcDestroyProgram)(&program);
  if (status != NVRTC_SUCCESS) {
    throw std::runtime_error(concat("NVRTC failed with ", JAXOPS_NVRTC(nvrtcGetErrorString)(status),
                                    ": ", result.c_str()));
  }
  return result;
}

// Returns the cache key, which covers everything that the machine code depends on.
std::string key_of(const std::string& source, int architecture) {
  static const std::string compiler = [] {
    std::string headers;
    for (const auto& [name, text] : kDeviceHeaders) headers += text;
    return concat(nvrtc_version(), " ", std::hash<std::string>{}(headers));
  }();
  std::string key = compiler;
  for (const std::string& option : options_for(architecture)) key += " " + option;
  return key + "\n" + source;
}

struct Compilation {
  std::mutex mutex;
  std::shared_ptr<const std::string> code;

  int64_t footprint() const { return 0; }
};

}  // namespace

void set_cache_folder(std::string folder) { cache_folder() = std::move(folder); }

int nvrtc_version() {
  int major = 0, minor = 0;
  JAXOPS_NVRTC(nvrtcVersion)(&major, &minor);
  return 1000 * major + 10 * minor;
}

void check_compiler(int architecture) {
  int count = 0;
  JAXOPS_NVRTC(nvrtcGetNumSupportedArchs)(&count);
  std::vector<int> known(count);
  JAXOPS_NVRTC(nvrtcGetSupportedArchs)(known.data());
  if (std::count(known.begin(), known.end(), architecture) == 0)
    throw std::runtime_error(concat("this NVRTC cannot compile for sm_", architecture));
}

std::shared_ptr<const std::string> compile(const std::string& source, int architecture) {
  static auto& recent = *new LruCache<std::string, Compilation>(kMaxKernelsInMemory, 0);
  const std::string key = key_of(source, architecture);
  const auto make = [] { return std::make_shared<Compilation>(); };
  const auto compilation = recent.get(key, make);
  const std::lock_guard lock(compilation->mutex);
  if (!compilation->code) {
    const DiskCache disk(cache_folder(), kMaxBytesOnDisk);
    std::optional<std::string> code = disk.find(key);
    if (!code) disk.keep(key, code.emplace(run_nvrtc(source, architecture)));
    compilation->code = std::make_shared<const std::string>(*std::move(code));
  }
  return compilation->code;
}

}  // namespace jaxops
