#include "cuda/fusion/compiler.h"

#include <dlfcn.h>
#include <nvrtc.h>

#include <algorithm>
#include <mutex>

#include "common/base/disk_cache.h"
#include "common/base/errors.h"
#include "common/base/lru_cache.h"

namespace jaxops {
namespace {

constexpr size_t kMaxKernelsInMemory = 512;
constexpr int64_t kMaxBytesOnDisk = 256 << 20;

struct Settings {
  std::vector<std::string> libraries;
  std::string cache_folder;
};

Settings& settings() {
  static auto& settings = *new Settings;
  return settings;
}

// Returns the NVRTC library, or null if it is not installed. It is loaded here rather than linked,
// so that everything but the fused kernels works without it.
void* nvrtc_library() {
  static void* const library = [] {
    for (const std::string& file : settings().libraries) dlopen(file.c_str(), RTLD_NOW);
    return dlopen("libnvrtc.so.13", RTLD_NOW);
  }();
  return library;
}

void* nvrtc_symbol(const char* name) {
  void* const symbol = nvrtc_library() ? dlsym(nvrtc_library(), name) : nullptr;
  if (!symbol) throw std::runtime_error(concat("NVRTC is not loaded, or lacks ", name));
  return symbol;
}

#define JAXOPS_NVRTC(function) reinterpret_cast<decltype(&function)>(nvrtc_symbol(#function))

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
  return {
      "--std=c++17", concat("--gpu-architecture=sm_", architecture),
      // NVRTC 13.0 treats a generic lambda as host code, unless device code is the default.
      "-default-device",
      // NVRTC would keep a copy in the driver's cache, which JAXOPS_CACHE_DIR does not control.
      "--no-cache",
      // NVRTC would lift the stack limit of the whole process, and of any child started meanwhile.
      "--modify-stack-limit=false"};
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
    int major = 0, minor = 0;
    JAXOPS_NVRTC(nvrtcVersion)(&major, &minor);
    std::string headers;
    for (const auto& [name, text] : kDeviceHeaders) headers += text;
    return concat(major, ".", minor, " ", std::hash<std::string>{}(headers));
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

void configure_compiler(std::vector<std::string> libraries, std::string cache_folder) {
  settings() = {std::move(libraries), std::move(cache_folder)};
}

std::string why_no_compiler(int architecture) {
  if (!nvrtc_library()) return "NVRTC is not installed; run `pip install \"jax[cuda13]\"`";
  int count = 0;
  JAXOPS_NVRTC(nvrtcGetNumSupportedArchs)(&count);
  std::vector<int> known(count);
  JAXOPS_NVRTC(nvrtcGetSupportedArchs)(known.data());
  const bool is_known = std::count(known.begin(), known.end(), architecture) > 0;
  return is_known ? "" : concat("this NVRTC cannot compile for sm_", architecture);
}

std::shared_ptr<const std::string> compile(const std::string& source, int architecture) {
  static auto& recent = *new LruCache<std::string, Compilation>(kMaxKernelsInMemory, 0);
  const std::string key = key_of(source, architecture);
  const auto make = [] { return std::make_shared<Compilation>(); };
  const auto compilation = recent.get(key, make);
  const std::lock_guard lock(compilation->mutex);
  if (!compilation->code) {
    const DiskCache disk(settings().cache_folder, kMaxBytesOnDisk);
    std::optional<std::string> code = disk.find(key);
    if (!code) disk.keep(key, code.emplace(run_nvrtc(source, architecture)));
    compilation->code = std::make_shared<const std::string>(*std::move(code));
  }
  return compilation->code;
}

}  // namespace jaxops
