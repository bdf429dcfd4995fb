#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

namespace jaxops {

// A thread-safe cache, bounded in entries and in the bytes that its values report with
// `footprint()`. An evicted value lives on until its last user lets go of it.
template <class Key, class Value>
class LruCache {
 public:
  LruCache(size_t max_entries, int64_t max_bytes)
      : max_entries_(max_entries), max_bytes_(max_bytes) {}

  // Returns the cached value, or caches and returns make(). Making and destroying values can be
  // slow, so both happen outside the lock.
  template <class Make>
  std::shared_ptr<Value> get(const Key& key, Make&& make) {
    {
      const std::lock_guard lock(mutex_);
      if (const auto found = index_.find(key); found != index_.end()) {
        entries_.splice(entries_.begin(), entries_, found->second);
        return found->second->second;
      }
    }
    std::shared_ptr<Value> value = make();
    Entries evicted;
    const std::lock_guard lock(mutex_);
    if (index_.count(key) != 0) return value;
    entries_.emplace_front(key, value);
    index_.emplace(key, entries_.begin());
    bytes_ += value->footprint();
    while (entries_.size() > max_entries_ ||
           (bytes_ > max_bytes_ && entries_.size() > kMinEntries)) {
      bytes_ -= entries_.back().second->footprint();
      index_.erase(entries_.back().first);
      evicted.splice(evicted.begin(), entries_, std::prev(entries_.end()));
    }
    return value;
  }

 private:
  using Entries = std::list<std::pair<Key, std::shared_ptr<Value>>>;

  // This many entries are kept whatever their size. Otherwise the few long transforms of one
  // program would evict each other.
  static constexpr size_t kMinEntries = 8;

  const size_t max_entries_;
  const int64_t max_bytes_;
  std::mutex mutex_;
  Entries entries_;  // The most recently used entry comes first.
  std::map<Key, typename Entries::iterator> index_;
  int64_t bytes_ = 0;
};

}  // namespace jaxops
