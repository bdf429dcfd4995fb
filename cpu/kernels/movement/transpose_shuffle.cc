// Moves a tile that has a tiny axis, such as an image's three channels, and so no square block to
// transpose. Each vector of output is assembled from a few loads, each shuffled by a table:
//
//   input    r0 g0 b0 r1 | g1 b1 r2 g2 | b2 r3 g3 b3     three loads
//   output   r0 r1 r2 r3                                 one store
//
// The pattern repeats after a short period, so the tables are made once, for one period.
#include <algorithm>
#include <array>
#include <numeric>

#include "common/base/coverage.h"
#include "cpu/kernels/movement/transpose_tile.h"
#include "cpu/kernels/simd/lookup.h"
#include "cpu/tuning.h"

namespace jaxops::JAXOPS_ISA {
namespace {

// Describes a tile as a list of steps, each of which assembles vectors of output by one pattern.
template <class Lookup>
class ShuffleTile {
 public:
  static constexpr int64_t kBytes = sizeof(typename Lookup::Units);

  explicit ShuffleTile(const TransposePlan& plan) : element_size_(plan.element_size) {
    // A row's pattern repeats along its outermost axis. Axes that would make the period too long
    // are looped over as separate rows.
    int rank = 1;
    while (rank < plan.run_rank(plan.output_order) &&
           plan.axes[rank].out_stride <= cpu_tuning::kMaxShufflePeriodBytes) {
      ++rank;
    }
    const TransposeAxis& outermost = plan.axes[rank - 1];
    const int64_t stride = outermost.out_stride, row_bytes = outermost.tile * stride;
    if (row_bytes < kBytes) return;
    // A period of whole vectors wastes no stores, which matters unless the stride is long.
    const int64_t iterations = stride >= cpu_tuning::kMinUnalignedPeriodVectors * kBytes
                                   ? 1
                                   : kBytes / std::gcd(stride, kBytes);
    rows_ = tile_offsets(plan, slice(plan.output_order, rank));
    period_ = {iterations * outermost.in_stride, iterations * stride};
    const std::vector<int64_t> inner =
        tile_offsets(plan, slice(plan.output_order, 0, rank - 1), &TransposeAxis::in_stride);

    const auto add_vector = [&](int64_t at, int64_t repeats) {
      Offsets elements[kBytes];
      int64_t iteration = at / stride;
      size_t index = at % stride / element_size_;
      for (int64_t i = 0; i * element_size_ < kBytes; ++i) {
        elements[i] = {inner[index] + iteration * outermost.in_stride, i * element_size_};
        if (++index == inner.size()) index = 0, ++iteration;
      }
      add_step(at, elements, repeats);
    };
    for_each_block(smaller(period_.out, row_bytes), kBytes, [&](int64_t at) {
      add_vector(at, (row_bytes - kBytes - at) / period_.out + 1);
    });
    if (row_bytes > period_.out && row_bytes % period_.out % kBytes != 0) {
      add_vector(row_bytes - kBytes, 1);
    }
  }

  // Whether the tile can be shuffled with loads that bring in at least `elements` useful elements
  // on average.
  bool loads_at_least(int64_t elements) const {
    return !steps_.empty() && sources_.size() * elements * element_size_ <= steps_.size() * kBytes;
  }
  // Returns how many bytes past the start of a tile the loads read.
  int64_t reach() const { return reach_; }

  void move(const char* in, char* out, Prefetcher& prefetcher) const {
    static constexpr auto kKernels = kernels(std::make_integer_sequence<int, kBytes / kUnit>{});
    for (const Step& step : steps_) {
      (this->*kKernels[step.source_count - 1])(step, in, out + step.out_offset, prefetcher);
    }
  }

 private:
  using Units = typename Lookup::Units;
  static constexpr int64_t kUnit = sizeof(typename Lookup::Unit);

  // One load, and the indices that place its units in a vector of output.
  struct Source {
    Units indices;
    int64_t offset;
  };

  // A step writes the vector at `out_offset` in each of the first `repeats` periods of every row.
  struct Step {
    int64_t out_offset, repeats;
    size_t first_source;
    int source_count;
  };

  // Adds the step that gathers the elements of one output vector with the fewest loads.
  void add_step(int64_t out_offset, Offsets* elements, int64_t repeats) {
    const int64_t count = kBytes / element_size_;
    std::sort(elements, elements + count,
              [](const Offsets& a, const Offsets& b) { return a.in < b.in; });
    Step step{out_offset, repeats, sources_.size(), 0};
    for (int64_t i = 0; i < count; ++i) {
      const auto [in, out] = elements[i];
      if (i == 0 || in >= sources_.back().offset + kBytes) {
        sources_.push_back({Units{} - 1, in});
        ++step.source_count;
      }
      Source& source = sources_.back();
      for (int64_t byte = 0; byte < element_size_; byte += kUnit) {
        source.indices[(out + byte) / kUnit] = (in - source.offset + byte) / kUnit;
      }
    }
    steps_.push_back(step);
    reach_ = larger(reach_,
                    rows_.back().in + (repeats - 1) * period_.in + sources_.back().offset + kBytes);
  }

  template <int Count>
  void run_step(const Step& step, const char* in, char* out, Prefetcher& shared) const {
    Prefetcher prefetcher = shared;
    Source sources[Count];
    std::copy_n(&sources_[step.first_source], Count, sources);
    const Offsets period = period_;
    const int64_t repeats = step.repeats;
    for (const Offsets row : rows_) {
      const char* from = in + row.in;
      char* to = out + row.out;
      for (int64_t i = 0; i < repeats; ++i, from += period.in, to += period.out) {
        Units units{};
#pragma GCC unroll 16
        for (const Source& source : sources) {
          units = Lookup::merge(units, load<Units>(from + source.offset), source.indices);
        }
        store(to, units);
        prefetcher.moved(kBytes);
      }
    }
    shared = prefetcher;
  }

  template <int... I>
  static constexpr auto kernels(std::integer_sequence<int, I...>) {
    return std::array{&ShuffleTile::run_step<I + 1>...};
  }

  int64_t element_size_, reach_ = 0;
  std::vector<Offsets> rows_;
  Offsets period_{};
  std::vector<Step> steps_;
  std::vector<Source> sources_;
};

// Returns a shuffling mover, or an empty one if the processor lacks `Lookup` or a load would bring
// in fewer than `elements` useful elements.
template <class Lookup>
TileMover make_mover(const Transpose& problem, const TransposePlan& plan, int64_t elements) {
  if constexpr (Lookup::kExists) {
    ShuffleTile<Lookup> tile(plan);
    if (!tile.loads_at_least(elements)) return {};
    cover(std::is_same_v<Lookup, ByteLookup> ? "transpose: byte shuffle"
                                             : "transpose: word shuffle");
    return [tile = std::move(tile), one_by_one = run_mover(problem, plan),
            end = problem.input + problem.bytes()](const char* in, char* out,
                                                   Prefetcher& prefetcher) {
      // Loads read more bytes than they need, so a tile at the very end of the input is moved
      // element by element.
      tile.reach() > end - in ? one_by_one(in, out, prefetcher) : tile.move(in, out, prefetcher);
    };
  }
  return {};
}

}  // namespace

TileMover shuffle_mover(const Transpose& problem, const TransposePlan& plan) {
  TileMover move;
  if (problem.bytes() >= cpu_tuning::kMinShuffledBytes && !problem.conjugate) {
    if (plan.element_size >= 4)
      move = make_mover<WordLookup>(problem, plan, cpu_tuning::kMinElementsPerWideLoad);
    if (plan.element_size <= 4 && !move) move = make_mover<ByteLookup>(problem, plan, 1);
  }
  return move ? move : run_mover(problem, plan);
}

}  // namespace jaxops::JAXOPS_ISA
