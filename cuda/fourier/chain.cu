// Runs two passes of a transform in one launch; common/fourier/chain.h explains the schedule.
//
// The tiles of both passes are numbered in the order in which they should run, and a block draws a
// ticket to learn which tile is its own. A tile of the second pass waits only for tiles with lower
// tickets. The blocks that drew those are running already, so the wait always ends, in whatever
// order the GPU starts blocks and however few of them it runs at once.
#include <cuda/atomic>

#include "common/fourier/chain.h"
#include "cuda/fourier/array_load_store.cuh"

namespace jaxops {
namespace {

using namespace cuda_tuning;

constexpr int kThreads = kChainTilePoints / kPointsPerThread;
constexpr int kPointsPerCacheLine = kCacheLineBytes / sizeof(Complex<float>);

// Returns the tile of a chained pass. It always has kThreads threads, because both passes run in
// one grid, whatever their lengths.
constexpr TileSize chain_tile(int length, bool side_by_side) {
  TileSize tile =
      tile_size(length, choose_radices(length).first(), sizeof(Complex<float>), side_by_side);
  tile.lines = kThreads / tile.threads_per_line;
  if (side_by_side) tile.slot_pitch = tile.lines;
  return tile;
}

constexpr int64_t tile_bytes(int length, bool side_by_side) {
  return chain_tile(length, side_by_side)
             .slots(line_slots_of(length, choose_radices(length).first())) *
         sizeof(Complex<float>);
}

template <int Bits, bool SideBySide>
struct ChainGeometry : FixedGeometry<Bits, SideBySide> {
  static constexpr bool kHasConstantTwiddles = SideBySide && fits_constant_twiddles(1 << Bits);
  static constexpr TileSize tile() {
    constexpr TileSize kTile = chain_tile(1 << Bits, SideBySide);
    return kTile;
  }

  FixedDivisor<SideBySide ? tile().lines : tile().threads_per_line> minor_threads;
  unsigned index;

  __device__ unsigned tile_index() const { return index; }
};

using FirstLoad = ArrayLoad<float, int32_t, IntoL2>;
using FirstStore = ArrayStore<float, int32_t, IntoL2>;
using SecondLoad = ArrayLoad<float, int32_t, FromL2>;
using SecondStore = ArrayStore<float, int32_t, FromL2>;

// Loads a temporary that nothing reads again, and then discards it from L2, so that it is never
// written back to DRAM.
struct DiscardingLoad {
  SecondLoad inner;
  bool discards;  // Discarding is safe only if no cache line is shared with another tile.

  template <class G>
  struct Line : SecondLoad::Line<G> {
    const DiscardingLoad& outer;
    int number;

    // Each thread discards one cache line. The partly covered cache lines at the ends of a row are
    // kept, since they hold other rows' data too.
    __device__ __forceinline__ void close(int thread, int threads) const {
      if (!outer.discards) return;
      const auto& viewed = this->viewed;
      const auto rounded_down = [](const void* address) {
        return reinterpret_cast<uint64_t>(address) / kCacheLineBytes * kCacheLineBytes;
      };
      if constexpr (G::kContiguous) {
        const uint64_t first =
            rounded_down(viewed.data + kCacheLineBytes - 1) + thread * kCacheLineBytes;
        if (first < rounded_down(viewed.pair(viewed.view.real_count))) FromL2::discard(first);
      } else {
        const int point = thread + number % kPointsPerCacheLine * threads;
        if (viewed.has_pair(point)) FromL2::discard(rounded_down(viewed.pair(point)));
      }
    }
  };

  template <class G>
  __device__ Line<G> open(const G& geometry, const Buffers& buffers, int64_t line) const {
    return {inner.open(geometry, buffers, line), *this, static_cast<int>(line)};
  }
};

// The parameters of one of the two chained passes.
template <class Load, class Store>
struct ChainedPass {
  TransformPass<Load, Store> pass;
  const Complex<float>* twiddles;
  int bits, lines, tiles;
  bool side_by_side;
  Divisor<int32_t> tiles_per_stack;

  template <bool MayBeRows>
  __device__ __forceinline__ void run_tile(const Buffers& buffers, int index) const {
    const auto run = [&](auto geometry) {
      geometry.index = index;
      pass.run(LineTile<float, decltype(geometry)>(geometry, twiddles, lines), buffers);
    };
    unroll<kMaxChainBits - kMinChainBits + 1>([&](auto i) {
      constexpr int kBits = kMinChainBits + decltype(i)::value;
      if (bits != kBits) return;
      if constexpr (MayBeRows) {
        if (!side_by_side) return run(ChainGeometry<kBits, false>{});
      }
      run(ChainGeometry<kBits, true>{});
    });
  }
};

// The kernel's counters lie in workspace. The next ticket comes first, in a cache line of its own.
// Then, for each stack of planes, comes the number of its tiles that have finished the first pass.
constexpr int kFirstStackCounter = kCacheLineBytes / sizeof(int);

template <class Store1, class Load2>
struct ChainParams {
  ChainedPass<FirstLoad, Store1> first;
  ChainedPass<Load2, SecondStore> second;
  Divisor<int32_t> tiles_per_step;
  int stacks, lag;
  Address counters;
};

template <class Store1, class Load2>
__global__ void __launch_bounds__(kThreads, kChainBlocksPerMultiprocessor)
    chain_kernel(const __grid_constant__ ChainParams<Store1, Load2> params,
                 const __grid_constant__ Buffers buffers) {
  using Counter = cuda::atomic_ref<int, cuda::thread_scope_device>;
  // A pass over rows is the first of the two on the way to a spectrum, and the second on the way
  // back to real values.
  constexpr bool kToReal = Load2::kAccess == Access::kMirrored;
  const auto counter = [&](int index) {
    return Counter(reinterpret_cast<int*>(buffers[params.counters])[index]);
  };
  const auto finished = [&](int stack) { return counter(kFirstStackCounter + stack); };
  __shared__ int ticket;
  if (threadIdx.x == 0) ticket = counter(0).fetch_add(1, cuda::memory_order_relaxed);
  __syncthreads();

  const auto [step, place] = params.tiles_per_step.divide(ticket);
  const int first_tiles = params.first.tiles_per_stack.value();
  // Each step of the schedule mixes the two passes' tiles evenly, so that DRAM has both reads and
  // writes to do at all times.
  const auto [firsts_before, excess] = params.tiles_per_step.divide(place * first_tiles);
  if (excess + first_tiles >= params.tiles_per_step.value()) {
    if (step >= params.stacks) return;
    const int tile = step * first_tiles + firsts_before;
    if (tile < params.first.tiles) params.first.template run_tile<!kToReal>(buffers, tile);
    __syncthreads();
    if (threadIdx.x == 0) finished(step).fetch_add(1, cuda::memory_order_release);
  } else {
    const auto& second = params.second;
    const int tile = step * second.tiles_per_stack.value() + place - firsts_before - params.lag;
    if (tile < 0 || tile >= second.tiles) return;
    if (threadIdx.x == 0) {
      const Counter done = finished(second.tiles_per_stack.divide(tile).quotient);
      while (done.load(cuda::memory_order_acquire) < first_tiles) {
      }
    }
    __syncthreads();
    second.template run_tile<kToReal>(buffers, tile);
  }
}

template <class Load, class Store>
ChainedPass<Load, Store> chained_pass_of(const FftPass& pass, const FftTables& tables,
                                         const Load& load, const Store& store,
                                         int64_t tiles_per_stack) {
  const LineBatch batch = batch_of(pass, tables);
  return {transform_pass<float>(batch, load, store),
          static_cast<const Complex<float>*>(tables.twiddles),
          ceil_log2(tables.length),
          static_cast<int>(batch.lines),
          static_cast<int>(ceil_div(batch.lines * tables.length, kChainTilePoints)),
          batch.side_by_side,
          Divisor<int32_t>(tiles_per_stack)};
}

// Whether each cache line of the pass's input, whose lines lie side by side, belongs to one tile.
bool tiles_own_cache_lines(const FftPass& pass) {
  static_assert(kWorkAlignment % kCacheLineBytes == 0);
  int64_t multiples =
      pass.batch[0].size | pass.axes[0].in_stride | kChainTilePoints / pass.core_length();
  for (size_t i = 1; i < pass.batch.size(); ++i) multiples |= pass.batch[i].in_stride;
  return pass.batch[0].in_stride == 1 && multiples % kPointsPerCacheLine == 0;
}

}  // namespace

int64_t resident_chain_blocks() {
  // The shortest rows have the most padding, and so the largest tile.
  const int64_t shared_bytes = tile_bytes(1 << kMinChainBits, /*side_by_side=*/false);
  int blocks;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, chain_kernel<FirstStore, SecondLoad>,
                                                      kThreads, shared_bytes),
        "asking for the occupancy");
  return int64_t{blocks} * multiprocessors();
}

void add_chained_passes(Plan& plan, const FftPass& first, const PassData& first_data,
                        const FftPass& second, const PassData& second_data) {
  const Chain& chain = *first.chain;
  const FftTables& first_tables =
      plan.keep(FftTables::get(static_cast<int>(first.core_length()), false));
  const FftTables& second_tables =
      plan.keep(FftTables::get(static_cast<int>(second.core_length()), false));
  const int64_t counter_bytes = (kFirstStackCounter + chain.stacks) * sizeof(int);
  const Address counters = plan.reserve(counter_bytes);
  plan.add([counters, counter_bytes](const Buffers& buffers, cudaStream_t stream) {
    check(cudaMemsetAsync(buffers[counters], 0, counter_bytes, stream), "clearing counters");
  });

  const auto launch = [&](auto first_store, auto second_load) {
    const auto kernel = chain_kernel<decltype(first_store), decltype(second_load)>;
    const int64_t tickets = (chain.stacks + chain.steps_behind()) * chain.tiles_per_step();
    const int64_t shared_bytes = larger(tile_bytes(first_tables.length, first.inner_lines() > 1),
                                        tile_bytes(second_tables.length, second.inner_lines() > 1));
    plan.launch(
        kernel, {tickets, kThreads, shared_bytes},
        {chained_pass_of(first, first_tables, array_load<float, int32_t, IntoL2>(first, first_data),
                         first_store, chain.first_tiles),
         chained_pass_of(second, second_tables, second_load,
                         array_store<float, int32_t, FromL2>(second, second_data),
                         chain.second_tiles),
         Divisor<int32_t>(chain.tiles_per_step()), static_cast<int>(chain.stacks),
         static_cast<int>(chain.lag), counters});
  };
  const FirstStore store = array_store<float, int32_t, IntoL2>(first, first_data);
  const SecondLoad load = array_load<float, int32_t, FromL2>(second, second_data);
  if (first.kind == FftKind::kRealToHalf) {
    cover("chain: real to half");
    launch(half_spectrum<float>(store, first_tables), load);
  } else if (second.kind == FftKind::kHalfToReal) {
    const bool is_rows = second.inner_lines() == 1,
               discards = is_rows || tiles_own_cache_lines(second);
    cover(is_rows    ? "chain: half to real rows"
          : discards ? "chain: half to real columns"
                     : "chain: half to real, written back");
    launch(store, half_spectrum<float>(DiscardingLoad{load, discards}, second_tables));
  } else {
    cover("chain: complex");
    launch(store, load);
  }
}

}  // namespace jaxops
