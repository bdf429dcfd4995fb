// Solves tridiagonal systems by joining the reduced blocks of reduced_blocks.cuh in a binary tree,
// with a leaf for each thread.
//
// If a system has more leaves than a thread block can hold, it gets several trees, whose roots
// become the leaves of a higher level. The lower level then runs twice. On the way up it only
// writes its roots. On the way down it repeats the elimination, which is cheaper than storing its
// pivots.
#pragma once

#include "cuda/banded/reduced_blocks.cuh"
#include "cuda/device/buffers.cuh"
#include "cuda/device/indexing.cuh"
#include "cuda/tuning.h"

namespace jaxops::banded {

constexpr int kLeafEquations = cuda_tuning::kTreeLeafEquations;

// A node of a tree. On the way up it holds a reduced block. A join leaves its result in the left
// node and its pivots in the right one. On the way down, each node gets its boundary values.
template <class E>
union Node {
  ReducedBlock<E> reduced;
  JoinPivots<E> pivots;
  Boundary<E> boundary;
};

// A tree's root in workspace. The level above reads its reduced block, and replaces that with its
// boundary values.
template <class E>
union Root {
  ReducedBlock<E> reduced;
  Boundary<E> boundary;
};

enum class Direction { kUp, kBoth, kDown };

struct TreeLevel {
  Streams rows;
  int64_t systems, leaves;  // `leaves` counts the leaves of one system.
  // Either `trees_per_system` or `trees_per_block` is 1.
  Divisor<int32_t> trees_per_system;
  int trees_per_block;
  Divisor<int32_t> leaves_per_tree;
  Direction direction;
  Address lower_roots, roots;
};

// Where a leaf of this block lies.
struct LeafPlace {
  int64_t system, in_system;
  int in_tree;
  bool has_tree;

  __device__ LeafPlace(const TreeLevel& level, int leaf) {
    const auto [group, block_tree] = level.trees_per_system.divide(blockIdx.x);
    const auto [tree, rest] = level.leaves_per_tree.divide(leaf);
    system = int64_t{group} * level.trees_per_block + tree;
    in_system = int64_t{block_tree} * level.leaves_per_tree.value() + rest;
    in_tree = rest;
    has_tree = tree < level.trees_per_block && system < level.systems;
  }
};

// A thread block's nodes in shared memory. One element of padding after each warp's nodes keeps the
// joins free of bank conflicts.
template <class E>
struct Nodes {
  static constexpr int kPerWarp = kWarp * sizeof(Node<E>) / sizeof(E) + 1;
  E* data;

  __device__ E* of_warp(int warp) const { return data + warp * kPerWarp; }
  __device__ Node<E>& operator[](int i) const {
    return reinterpret_cast<Node<E>*>(of_warp(i / kWarp))[i % kWarp];
  }
};

// A leaf of the lowest level, which holds a few equations of the system. A warp reads and writes
// its leaves' elements with coalesced accesses, and transposes them to and from their threads in
// the shared memory of its nodes.
template <class E>
class EquationLeaf {
 public:
  __device__ EquationLeaf(const TreeLevel& level, const Buffers& buffers, Nodes<E> nodes)
      : level_(level), buffers_(buffers), tile_(nodes.of_warp(threadIdx.x / kWarp)) {}

  __device__ __forceinline__ ReducedBlock<E> reduce() {
    const Streams& rows = level_.rows;
    const E* const matrix = reinterpret_cast<const E*>(buffers_[Buffer::kOperand]) + rows.first;
    const E* const right = reinterpret_cast<const E*>(buffers_[Buffer::kLastOperand]);
    Equation<E, 4> own[kLeafEquations];
    for_each_element([&](int k, int64_t start, int64_t i, bool exists) {
      // Rows of the identity matrix pad the last leaves.
      const E* const row = matrix + 3 * start + i;
      own[k] = {{exists && i > 0 ? row[0] : E{}, exists ? row[rows.pitch] : from_real<E>(1),
                 exists && i + 1 < rows.size ? row[2 * rows.pitch] : E{},
                 exists ? right[start + i] : E{}}};
    });
#pragma unroll
    for (int c = 0; c < 4; ++c) {
#pragma unroll
      for (int k = 0; k < kLeafEquations; ++k) across(k) = own[k].at[c];
      __syncwarp();
#pragma unroll
      for (int k = 0; k < kLeafEquations; ++k) own[k].at[c] = along(k);
      __syncwarp();
    }
#pragma unroll
    for (int k = 0; k < kLeafEquations; ++k) leave_headroom(own[k]);
    ReducedBlock<E> reduced = reduced_block_of(own[0], own[1]);
#pragma unroll
    for (int k = 2; k < kLeafEquations; ++k) pivots_[k - 2] = extend(reduced, own[k]);
    return reduced;
  }

  __device__ __forceinline__ void finish(const Boundary<E>& boundary) {
    E x[kLeafEquations + 1];
    x[0] = boundary.at[3], x[kLeafEquations - 1] = boundary.at[0],
    x[kLeafEquations] = boundary.at[1];
#pragma unroll
    for (int k = kLeafEquations - 2; k > 0; --k)
      x[k] = substitute(pivots_[k - 1], {x[k + 1], x[k + 2], boundary.at[2], boundary.at[3]});
    // Other warps may still be reading their boundary values from these nodes.
    __syncthreads();
#pragma unroll
    for (int k = 0; k < kLeafEquations; ++k) along(k) = x[k];
    __syncwarp();
    E* const result = reinterpret_cast<E*>(buffers_[Buffer::kResult]);
    for_each_element([&](int k, int64_t start, int64_t i, bool exists) {
      if (exists) result[start + i] = across(k);
    });
  }

 private:
  // Calls visit(k, start of the system, equation, whether it exists) for each `across(k)`.
  template <class Visit>
  __device__ __forceinline__ void for_each_element(Visit&& visit) const {
#pragma unroll
    for (int k = 0; k < kLeafEquations; ++k) {
      const unsigned element =
          threadIdx.x / kWarp * kWarp * kLeafEquations + kWarp * k + threadIdx.x % kWarp;
      const LeafPlace place(level_, element / kLeafEquations);
      const int64_t i = place.in_system * kLeafEquations + element % kLeafEquations;
      visit(k, place.system * level_.rows.size, i, place.has_tree && i < level_.rows.size);
    }
  }
  __device__ E& across(int k) const { return tile_[(kWarp + 1) * k + threadIdx.x % kWarp]; }
  __device__ E& along(int k) const {
    const unsigned first = threadIdx.x % kWarp * kLeafEquations;
    return tile_[first + first / kWarp + k];
  }

  const TreeLevel& level_;
  const Buffers& buffers_;
  E* tile_;
  Equation<E, 6> pivots_[kLeafEquations - 2];
};

// A leaf of a higher level, which is the root of a tree of the level below.
template <class E>
class RootLeaf {
 public:
  __device__ RootLeaf(const TreeLevel& level, const Buffers& buffers, Nodes<E>) {
    const LeafPlace place(level, threadIdx.x);
    if (place.has_tree && place.in_system < level.leaves) {
      root_ = reinterpret_cast<Root<E>*>(buffers[level.lower_roots]) + place.system * level.leaves +
              place.in_system;
    }
  }

  __device__ ReducedBlock<E> reduce() const {
    const Equation<E, 4> identity{{E{}, from_real<E>(1), E{}, E{}}};
    return root_ ? root_->reduced : reduced_block_of(identity, identity);
  }

  __device__ void finish(const Boundary<E>& boundary) const {
    if (root_) root_->boundary = boundary;
  }

 private:
  Root<E>* root_ = nullptr;
};

// Calls body(left, right) with the nodes of each join of two subtrees of 2^stride_bits leaves. The
// joins go to the first threads, so that few warps run.
template <class Body>
__device__ __forceinline__ void for_each_join(const TreeLevel& level, int stride_bits,
                                              Body&& body) {
  const unsigned leaves = level.leaves_per_tree.value(), stride = 1 << stride_bits,
                 joins = (leaves + stride - 1) >> (stride_bits + 1);
  if (threadIdx.x < joins * level.trees_per_block) {
    const int left = threadIdx.x / joins * leaves + threadIdx.x % joins * 2 * stride;
    body(left, left + stride);
  }
  __syncthreads();
}

template <class Leaf, class E>
__global__ void __launch_bounds__(cuda_tuning::kMaxTreeLeaves,
                                  cuda_tuning::kTreeResidentBytes / sizeof(E))
    tree_kernel(const __grid_constant__ TreeLevel level, const __grid_constant__ Buffers buffers) {
  extern __shared__ __align__(16) char tree_memory[];
  const Nodes<E> nodes{reinterpret_cast<E*>(tree_memory)};
  const int leaves = level.leaves_per_tree.value();
  Leaf leaf(level, buffers, nodes);
  nodes[threadIdx.x].reduced = leaf.reduce();
  __syncthreads();

  int bits = 0;
  for (; 1 << bits < leaves; ++bits) {
    for_each_join(level, bits, [&](int left, int right) {
      ReducedBlock<E> reduced = nodes[left].reduced;
      const JoinPivots<E> pivots = join(reduced, ReducedBlock<E>(nodes[right].reduced));
      nodes[left].reduced = reduced, nodes[right].pivots = pivots;
    });
  }

  const LeafPlace place(level, threadIdx.x);
  if (place.has_tree && place.in_tree == 0) {
    Node<E>& top = nodes[threadIdx.x];
    if (level.direction == Direction::kBoth) {
      top.boundary = solve_whole(ReducedBlock<E>(top.reduced));
    } else {
      Root<E>& root = reinterpret_cast<Root<E>*>(buffers[level.roots])[blockIdx.x];
      if (level.direction == Direction::kUp) root.reduced = top.reduced;
      if (level.direction == Direction::kDown) top.boundary = root.boundary;
    }
  }
  if (level.direction == Direction::kUp) return;
  __syncthreads();

  while (bits-- > 0) {
    for_each_join(level, bits, [&](int left, int right) {
      const Boundary<E> both = nodes[left].boundary;
      E before, after;
      JoinPivots<E>(nodes[right].pivots).solve(both, before, after);
      nodes[left].boundary.at[0] = before, nodes[left].boundary.at[1] = after;
      nodes[right].boundary = {{both.at[0], both.at[1], before, after}};
    });
  }
  leaf.finish(Boundary<E>(nodes[threadIdx.x].boundary));
}

}  // namespace jaxops::banded
