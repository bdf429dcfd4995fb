// Plans the levels of tree.cuh.
#pragma once

#include "common/banded/banded.h"
#include "common/base/coverage.h"
#include "cuda/banded/tree.cuh"
#include "cuda/runtime/plan.h"

namespace jaxops::banded {

inline bool takes_trees(const Banded& problem) {
  const bool is_quick = problem.size <= cuda_tuning::kQuickSweepSteps &&
                        product(problem.batch) * problem.size <= cuda_tuning::kQuickSweepElements;
  return problem.operation == BandedOperation::kSolve && problem.lower == 1 && problem.upper == 1 &&
         problem.columns == 1 && problem.matrix_batch == problem.batch &&
         problem.size >= cuda_tuning::kMinTreeEquations && !is_quick;
}

// Adds the launches for that level of trees and for all levels above it.
template <class Leaf, class E>
void add_levels(Plan& plan, TreeLevel level) {
  constexpr int64_t kWarpBytes = Nodes<E>::kPerWarp * sizeof(E);
  const int64_t max_leaves =
      smaller(cuda_tuning::kMaxTreeLeaves, max_shared_bytes() / kWarpBytes * kWarp);
  const int64_t trees = ceil_div(level.leaves, max_leaves), leaves = ceil_div(level.leaves, trees);
  level.trees_per_system = Divisor<int32_t>(trees);
  level.leaves_per_tree = Divisor<int32_t>(leaves);
  level.trees_per_block = trees > 1 ? 1 : larger(cuda_tuning::kTreeThreads / leaves, 1);
  const int warps = ceil_div(leaves * level.trees_per_block, kWarp);
  const auto launch = [&](Direction direction) {
    level.direction = direction;
    plan.launch(
        tree_kernel<Leaf, E>,
        {ceil_div(level.systems, level.trees_per_block) * trees, kWarp * warps, warps * kWarpBytes},
        level);
  };
  if (trees == 1) {
    cover("trees: one for each system");
    return launch(Direction::kBoth);
  }
  cover("trees: several levels");
  level.roots = plan.reserve(level.systems * trees * sizeof(Root<E>));
  launch(Direction::kUp);
  TreeLevel higher = level;
  higher.leaves = trees, higher.lower_roots = level.roots;
  add_levels<RootLeaf<E>, E>(plan, higher);
  launch(Direction::kDown);
}

template <class E>
void add_trees(Plan& plan, const BandedPlan& banded) {
  const Streams& rows = banded.sweeps[0].in[0];
  add_levels<EquationLeaf<E>, E>(plan,
                                 {rows, banded.lines.count, ceil_div(rows.size, kLeafEquations)});
}

}  // namespace jaxops::banded
