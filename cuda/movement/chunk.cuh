// Data moves through global memory in aligned chunks of 16 bytes, whatever its element size.
#pragma once

#include "common/base/sizes.h"

namespace jaxops {

constexpr int kChunkBytes = 16;

struct alignas(kChunkBytes) Chunk {
  uint64_t low, high;
};

// The last chunk of an array may be short; nothing beyond `size` bytes is touched.
__device__ __forceinline__ Chunk load_chunk(const char* array, int64_t offset, int64_t size) {
  if (offset + kChunkBytes <= size) {
    const ulonglong2 words = __ldg(reinterpret_cast<const ulonglong2*>(array + offset));
    return {words.x, words.y};
  }
  Chunk chunk{0, 0};
#pragma unroll 1
  for (int64_t at = size - 1; at >= offset; --at) {
    chunk = {chunk.low << 8 | static_cast<uint8_t>(array[at]), chunk.high << 8 | chunk.low >> 56};
  }
  return chunk;
}

__device__ __forceinline__ void store_chunk(char* array, int64_t offset, int64_t size,
                                            Chunk chunk) {
  if (offset + kChunkBytes <= size) {
    *reinterpret_cast<Chunk*>(array + offset) = chunk;
    return;
  }
#pragma unroll 1
  for (int64_t at = offset; at < size; ++at) {
    array[at] = static_cast<char>(chunk.low);
    chunk = {chunk.low >> 8 | chunk.high << 56, chunk.high >> 8};
  }
}

}  // namespace jaxops
