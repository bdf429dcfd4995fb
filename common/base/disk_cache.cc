#include "common/base/disk_cache.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <random>
#include <tuple>
#include <vector>

#include "common/base/errors.h"

namespace jaxops {
namespace {

namespace fs = std::filesystem;

// The cache removes only files with this extension, in case the folder holds other files too.
constexpr char kExtension[] = ".jaxops";

// Returns the contents of a cache file: a header line from which a reader can tell that the rest is
// complete, then the key, then the value.
std::string sealed(const std::string& key, const std::string& value) {
  return concat(key.size(), " ", std::hash<std::string>{}(value), "\n", key, value);
}

}  // namespace

// Checks that only this user can write to the folder. Cached values are executed, so whoever can
// write there could run code in this process.
bool DiskCache::is_private() const {
  struct stat status;
  return !folder_.empty() && stat(folder_.c_str(), &status) == 0 && status.st_uid == geteuid() &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

fs::path DiskCache::file_of(const std::string& key) const {
  return folder_ / concat(std::hex, std::hash<std::string>{}(key), kExtension);
}

std::optional<std::string> DiskCache::find(const std::string& key) const {
  if (!is_private()) return {};
  std::ostringstream text;
  text << std::ifstream(file_of(key), std::ios::binary).rdbuf();
  const std::string contents = text.str();
  std::string value =
      contents.substr(std::min(contents.find('\n') + 1 + key.size(), contents.size()));
  if (contents != sealed(key, value)) return {};
  std::error_code ignored;
  fs::last_write_time(file_of(key), fs::file_time_type::clock::now(), ignored);
  return value;
}

void DiskCache::keep(const std::string& key, const std::string& value) const {
  if (folder_.empty()) return;
  std::error_code error;
  fs::create_directories(folder_.parent_path(), error);
  mkdir(folder_.c_str(), S_IRWXU);
  if (!is_private()) return;
  const fs::path draft =
      folder_ / concat("draft-", getpid(), "-", std::random_device{}(), kExtension);
  std::ofstream file(draft, std::ios::binary);
  fs::permissions(draft, fs::perms::owner_read | fs::perms::owner_write, error);
  file << sealed(key, value);
  file.close();
  if (file) fs::rename(draft, file_of(key), error);
  fs::remove(draft, error);
  trim();
}

void DiskCache::trim() const {
  std::vector<std::tuple<fs::file_time_type, int64_t, fs::path>> files;
  std::error_code error, vanished;
  for (fs::directory_iterator entry(folder_, error), end; !error && entry != end;
       entry.increment(error)) {
    const int64_t size = entry->file_size(vanished);
    if (vanished || entry->path().extension() != kExtension) continue;
    files.emplace_back(entry->last_write_time(vanished), size, entry->path());
  }
  std::sort(files.rbegin(), files.rend());
  int64_t total = 0;
  for (const auto& [time, size, path] : files) {
    if ((total += size) > max_bytes_) fs::remove(path, vanished);
  }
}

}  // namespace jaxops
