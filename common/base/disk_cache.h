// A key-value cache that outlives the process. Each value is one file, in a folder that only this
// user can reach.
//
// Whatever goes wrong with the folder or a file makes a value look absent, and is never an error. A
// file appears whole or not at all, so any number of processes may share the folder.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace jaxops {

class DiskCache {
 public:
  // An empty `folder` path disables the cache. When the files exceed `max_bytes`, the least
  // recently used are removed.
  DiskCache(std::filesystem::path folder, int64_t max_bytes)
      : folder_(std::move(folder)), max_bytes_(max_bytes) {}

  std::optional<std::string> find(const std::string& key) const;
  void keep(const std::string& key, const std::string& value) const;

 private:
  bool is_private() const;
  std::filesystem::path file_of(const std::string& key) const;
  void trim() const;

  std::filesystem::path folder_;
  int64_t max_bytes_;
};

}  // namespace jaxops
