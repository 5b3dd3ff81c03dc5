// Finds the kept boxes that suppress a box, without looking at those that cannot touch it.
//
// All boxes, kept or not, are sorted once into slots, so that boxes of one label and size that lie
// close together are neighbours. A tree over the slots has the bounds of each 32 nodes in their
// parent. Its shape never changes: keeping a box only sets a bit on each level above it. A warp
// goes down the tree with a lane for each child, into those that hold a kept box and touch its own.
//
// The order of the slots decides only how much is passed over, and never an answer.
#pragma once

#include "cuda/sort.cuh"

namespace boxops::cuda {

template <class T>
struct IndexNode {
  Box<T> bounds;
  uint32_t least_code, greatest_code;  // of the labels below it

  __device__ __forceinline__ bool may_suppress(const IndexNode& box) const {
    return touches(bounds, box.bounds) && least_code <= box.least_code &&
           box.least_code <= greatest_code;
  }
};

// Box number `box`, as a node of its own. Equal labels have equal codes, all below 512. An empty
// box, which overlaps nothing, gets no bounds, so that no search visits it.
template <class Metric, class T>
__device__ __forceinline__ IndexNode<T> node_of(const NmsProblem& problem, int64_t box) {
  const auto shape = Metric::template load<T>(problem.boxes, box * problem.boxes.box_stride);
  const uint32_t code =
      problem.labels.values.data ? uint32_t(uint64_t(load_label(problem.labels, box)) % 509) : 0;
  const Box<T> bounds = Metric::sketch(shape).box;
  return {touches(bounds, bounds) ? bounds : no_bounds<T>(), code, code};
}

template <class T>
struct KeptIndex {
  static constexpr int kMostLevels = 8;  // for 2^31 boxes

  Ranking boxes;        // by slot
  uint32_t* slots;      // by box
  IndexNode<T>* nodes;  // level 0, which is the slots, then level 1, and so on up to the root
  uint32_t* kept_bits;  // for each node above level 0, its children that hold a kept box
  int root_level;
  int64_t starts[kMostLevels + 1];  // of each level in `nodes`, and the end of the last

  __device__ __forceinline__ uint32_t& kept_children(int level, int64_t node) const {
    return kept_bits[starts[level] - starts[1] + node];
  }

  // Any number of threads may add boxes at once. Searches must wait for a later launch.
  __device__ __forceinline__ void add(int64_t box) const {
    uint32_t child = slots[box];
    for (int level = 1; level <= root_level; ++level, child /= kWarp) {
      // Whoever sets a word's first bit goes on to the level above.
      if (atomicOr(&kept_children(level, child / kWarp), 1u << child % kWarp)) break;
    }
  }

  // Whether `test(kept)` holds for a kept box that may suppress `box`. All lanes of a warp must
  // call it, with the same box.
  template <class Test>
  __device__ __forceinline__ bool any_kept(const IndexNode<T>& box, Test test) const {
    const int lane = lane_id();
    uint32_t node = 0,
             waiting = 0;  // lane i holds the children still to visit on the path's level i
    for (int level = root_level;; --level) {
      const int64_t child = int64_t(node) * kWarp + lane;
      const bool holds_kept = kept_children(level, node) >> lane & 1;
      count_box_tests(holds_kept);
      bool hit = holds_kept && nodes[starts[level - 1] + child].may_suppress(box);
      if (level == 1) hit = hit && test(boxes.indices[child * boxes.stride]);
      uint32_t hits = __ballot_sync(kAllLanes, hit);
      if (level == 1 && hits) return true;
      while (!hits) {
        if (level == root_level) return false;
        node /= kWarp;
        hits = __shfl_sync(kAllLanes, waiting, ++level);
      }
      if (lane == level) waiting = hits & (hits - 1);
      node = node * kWarp + (__ffs(int(hits)) - 1);
    }
  }
};

// Calls `stop(kept)`, in any one lane, for each box in the index that suppresses box number `box`.
// Returns true as soon as a call does. All lanes of a warp must call it, with the same box.
template <class Metric, class T, class Stop>
__device__ __forceinline__ bool visit_suppressors(const NmsProblem& problem,
                                                  const KeptIndex<T>& index, int64_t box,
                                                  Stop stop) {
  const auto sketch = [&](int64_t i) {
    return Metric::sketch(Metric::template load<T>(problem.boxes, i * problem.boxes.box_stride));
  };
  const auto own = sketch(box);
  return index.any_kept(node_of<Metric, T>(problem, box), [&](int64_t kept) {
    const bool labelled = problem.labels.values.data;
    if (labelled && load_label(problem.labels, kept) != load_label(problem.labels, box))
      return false;
    return suppresses<Metric>(sketch(kept), own, T(problem.iou_threshold)) && stop(kept);
  });
}

// Puts a 0 before each bit.
__device__ __forceinline__ uint64_t spread_bits(uint32_t bits) {
  uint64_t x = bits;
  x = (x | x << 16) & 0x0000ffff0000ffff;
  x = (x | x << 8) & 0x00ff00ff00ff00ff;
  x = (x | x << 4) & 0x0f0f0f0f0f0f0f0f;
  x = (x | x << 2) & 0x3333333333333333;
  return (x | x << 1) & 0x5555555555555555;
}

// The key that a box is sorted into its slot by: its label's code, its size in powers of 4, and its
// place on a Z curve. The curve takes the leading bits of two floats, so it needs no bounds of the
// scene, which one stray box would spoil. Floats are finest near 0, so they count from a point
// among the boxes. A key's top two bits are 0, which makes it a positive double that sorts as a
// score.
template <class Metric, class T>
__global__ void __launch_bounds__(tuning::kStreamThreads, 1)
    write_slot_keys(const __grid_constant__ NmsProblem problem, double* keys) {
  const auto sample = [&](int quarter) {
    return node_of<Metric, T>(problem, problem.count / 4 * quarter).bounds;
  };
  const auto median = [](T a, T b, T c) {
    const T middle = greater(lesser(a, b), lesser(greater(a, b), c));
    return middle - middle == 0 ? middle : T(0);
  };
  const Box<T> a = sample(1), b = sample(2), c = sample(3);
  const T x0 = median(a.x1, b.x1, c.x1), y0 = median(a.y1, b.y1, c.y1);
  each_item(problem.count, [&](int64_t box) {
    const IndexNode<T> node = node_of<Metric, T>(problem, box);
    const T width = node.bounds.x2 - node.bounds.x1, height = node.bounds.y2 - node.bounds.y1;
    const uint64_t size = same_bits<uint32_t>(positive_part(float(greater(width, height)))) >> 24;
    const uint64_t x = spread_bits(score_key(float(node.bounds.x1 - x0 + width / 2)) >> 9);
    const uint64_t y = spread_bits(score_key(float(node.bounds.y1 - y0 + height / 2)) >> 9);
    keys[box] = same_bits<double>(uint64_t(node.least_code) << 53 | size << 46 | y << 1 | x);
  });
}

template <class Metric, class T>
__global__ void __launch_bounds__(tuning::kStreamThreads, 1)
    fill_slots(const __grid_constant__ NmsProblem problem,
               const __grid_constant__ KeptIndex<T> index) {
  each_item(problem.count, [&](int64_t slot) {
    const uint32_t box = index.boxes.indices[slot * index.boxes.stride];
    index.slots[box] = uint32_t(slot);
    index.nodes[slot] = node_of<Metric, T>(problem, box);
  });
}

// Writes the parents of `count` nodes, right after them.
template <class T>
__global__ void __launch_bounds__(tuning::kStreamThreads, 1)
    fill_parents(IndexNode<T>* nodes, int64_t count) {
  each_item(divide_up(count, kWarp), [&](int64_t parent) {
    IndexNode<T> all{no_bounds<T>(), ~0u, 0};
    for (int64_t i = parent * kWarp; i < lesser(count, (parent + 1) * kWarp); ++i) {
      const IndexNode<T> child = nodes[i];
      all = {widened(all.bounds, child.bounds), lesser(all.least_code, child.least_code),
             greater(all.greatest_code, child.greatest_code)};
    }
    nodes[count + parent] = all;
  });
}

// An index in which no box is kept yet.
template <class Metric, class T>
KeptIndex<T> build_kept_index(const NmsProblem& problem, Context& context) {
  KeptIndex<T> index{};
  for (int64_t size = problem.count;; size = divide_up(size, kWarp), ++index.root_level) {
    index.starts[index.root_level + 1] = index.starts[index.root_level] + size;
    if (size == 1 && index.root_level > 0) break;
  }
  const int64_t node_count = index.starts[index.root_level + 1];
  index.slots = context.take<uint32_t>(problem.count);
  index.nodes = context.take<IndexNode<T>>(node_count);
  index.kept_bits = context.take<uint32_t>(node_count - problem.count);
  clear(index.kept_bits, (node_count - problem.count) * sizeof(uint32_t), context.stream);

  double* const keys = context.take<double>(problem.count);
  launch_for_each(write_slot_keys<Metric, T>, problem.count, context, problem, keys);
  index.boxes = rank_by_score({{keys, Dtype::f64}, 1}, problem.count, context);
  launch_for_each(fill_slots<Metric, T>, problem.count, context, problem, index);
  for (int level = 0; level < index.root_level; ++level) {
    const int64_t count = index.starts[level + 1] - index.starts[level];
    launch_for_each(fill_parents<T>, divide_up(count, kWarp), context,
                    index.nodes + index.starts[level], count);
  }
  return index;
}

}  // namespace boxops::cuda
