// Two passes in one launch; see common/fourier/chain.h.
//
// A block of the second pass waits for blocks of the first, but only for ones of a lower index. The
// GPU starts blocks in that order, as CUB's scan also assumes, so the wait always ends.
#include <cuda/atomic>

#include "common/base/routes.h"
#include "common/fourier/chain.h"
#include "cuda/device/line_pass.cuh"

namespace jaxops {
namespace {

constexpr int kThreads = kChainTilePoints / kPointsPerThread;

// Both passes need blocks of one size, whatever their lengths.
constexpr TileSize chain_tile(int length, bool side_by_side) {
  TileSize tile = tile_size(length, 16, sizeof(Complex<float>), side_by_side);
  tile.lines = kThreads / tile.threads_per_line;
  if (side_by_side) tile.slot_pitch = tile.lines;
  return tile;
}

template <int Bits, bool SideBySide, class C>
struct ChainGeometry : FixedGeometry<Bits, SideBySide> {
  using Caching = C;
  static constexpr bool kHasConstantTwiddles =
      SideBySide && (1 << Bits) <= kMaxConstantTwiddleLength;
  static constexpr TileSize tile() { return chain_tile(1 << Bits, SideBySide); }

  Fixed<SideBySide ? tile().lines : tile().threads_per_line> minor_threads;
  unsigned index;

  __device__ unsigned tile_index() const { return index; }
};

struct Link {
  PassParams<float, int32_t> pass;
  int bits;
  bool side_by_side;
  Divisor<int32_t> tiles_per_chunk;
  int tiles;
};

struct ChainParams {
  Link first, second;
  Divisor<int32_t> blocks_per_step;
  int chunks, lag;
  int* finished;  // How many of each chunk's tiles are through the first pass.
};

template <Hook Extra, class C, bool MayBeRows>
__device__ __forceinline__ void run_tile(const Link& link, int index) {
  const auto run = [&](auto geometry) {
    geometry.index = index;
    LinePass<float, decltype(geometry), int32_t>(link.pass, geometry).template run<Extra>();
  };
  unroll<kMaxChainBits - kMinChainBits + 1>([&](auto i) {
    constexpr int kBits = kMinChainBits + decltype(i)::value;
    if (link.bits != kBits) return;
    if constexpr (MayBeRows) {
      if (!link.side_by_side) return run(ChainGeometry<kBits, false, C>{});
    }
    run(ChainGeometry<kBits, true, C>{});
  });
}

template <Hook First, Hook Second>
__global__ void __launch_bounds__(kThreads, kChainBlocksPerMultiprocessor)
    chain_kernel(const __grid_constant__ ChainParams params) {
  using Counter = cuda::atomic_ref<int, cuda::thread_scope_device>;
  constexpr bool kToReal = Second == Hook::kHalfInput;
  const auto [step, block] = params.blocks_per_step.divide(blockIdx.x);
  const int first_tiles = params.first.tiles_per_chunk.value();
  // With the passes mixed, DRAM has reads and writes to do at all times.
  const auto [firsts_before, excess] = params.blocks_per_step.divide(block * first_tiles);
  if (excess + first_tiles >= params.blocks_per_step.value()) {
    if (step >= params.chunks) return;
    const int tile = step * first_tiles + firsts_before;
    if (tile < params.first.tiles) run_tile<First, IntoL2, !kToReal>(params.first, tile);
    __syncthreads();
    if (threadIdx.x == 0) Counter(params.finished[step]).fetch_add(1, cuda::memory_order_release);
  } else {
    const Link& second = params.second;
    const int tile = step * second.tiles_per_chunk.value() + block - firsts_before - params.lag;
    if (tile < 0 || tile >= second.tiles) return;
    if (threadIdx.x == 0) {
      const Counter finished(params.finished[second.tiles_per_chunk.divide(tile).quotient]);
      while (finished.load(cuda::memory_order_acquire) < first_tiles) {
      }
    }
    __syncthreads();
    run_tile<Second, FromL2, kToReal>(second, tile);
  }
}

Link link_of(const FftPass& pass, const PassData& data, const FftTables& tables,
             int64_t per_chunk) {
  const bool side_by_side = pass.inner_lines() > 1;
  return {make_params<float, int32_t>(pass, data, tables, side_by_side), ceil_log2(tables.length),
          side_by_side, Divisor<int32_t>(per_chunk),
          static_cast<int>(ceil_div(pass.lines() * tables.length, kChainTilePoints))};
}

int64_t shared_bytes_of(const Link& link) {
  const int length = 1 << link.bits;
  return chain_tile(length, link.side_by_side).slots(length, 16) * sizeof(Complex<float>);
}

// Whether no cache line of a side-by-side input is shared between tiles.
bool tiles_own_cache_lines(const FftPass& pass, const void* input) {
  constexpr int64_t kSharers = kCacheLineBytes / sizeof(Complex<float>);
  int64_t multiples =
      pass.batch[0].size | pass.axes[0].in_stride | kChainTilePoints / pass.core_length();
  for (size_t i = 1; i < pass.batch.size(); ++i) multiples |= pass.batch[i].in_stride;
  return pass.batch[0].in_stride == 1 && multiples % kSharers == 0 &&
         reinterpret_cast<uintptr_t>(input) % kCacheLineBytes == 0;
}

}  // namespace

void run_chained_passes(const FftPass& first, const PassData& first_data, const FftPass& second,
                        const PassData& second_data, const Stream& stream) {
  const Chain& chain = *first.chain;
  const auto first_tables = FftTables::get(static_cast<int>(first.core_length()), false);
  const auto second_tables = FftTables::get(static_cast<int>(second.core_length()), false);
  const int64_t counter_bytes = chain.chunks * sizeof(int);
  ChainParams params{link_of(first, first_data, *first_tables, chain.first_tiles),
                     link_of(second, second_data, *second_tables, chain.second_tiles),
                     Divisor<int32_t>(chain.blocks_per_step()),
                     static_cast<int>(chain.chunks),
                     static_cast<int>(chain.lag),
                     static_cast<int*>(stream.allocate(counter_bytes))};

  auto kernel = chain_kernel<Hook::kNone, Hook::kNone>;
  if (first.kind == FftKind::kRealToHalf) {
    take_route("chain: real to half");
    kernel = chain_kernel<Hook::kHalfOutput, Hook::kNone>;
  } else if (second.kind == FftKind::kHalfToReal) {
    // Its input is a temporary.
    params.second.pass.discard_input =
        !params.second.side_by_side || tiles_own_cache_lines(second, second_data.input);
    take_route(!params.second.side_by_side        ? "chain: half to real rows"
               : params.second.pass.discard_input ? "chain: half to real columns"
                                                  : "chain: half to real, written back");
    kernel = chain_kernel<Hook::kNone, Hook::kHalfInput>;
  } else {
    take_route("chain: complex");
  }
  check(cudaMemsetAsync(params.finished, 0, counter_bytes, stream.handle), "clearing counters");
  const Grid grid{(chain.chunks + chain.steps_behind()) * chain.blocks_per_step(), kThreads,
                  larger(shared_bytes_of(params.first), shared_bytes_of(params.second))};
  launch(kernel, grid, stream, params);
}

}  // namespace jaxops
