// Finds the boxes that overlap a given box. They sit in the leaves of a tree of bounds, near ones
// together, so that a search costs about as much as it finds. Empty boxes overlap nothing, so they
// get a slot but no bounds.
#pragma once

#include "core/metrics.h"
#include "cpu/layout.h"
#include "cpu/parallel.h"
#include "cpu/reader.h"

namespace boxops::cpu::BOXOPS_TARGET {

// The box, or bounds that touch nothing if it is empty, inverted or NaN.
template <class V>
BOXOPS_INLINE Box<V> unless_empty(const Box<V>& box) {
  const auto filled = (box.x1 < box.x2) & (box.y1 < box.y2);
  const Box<V> none = no_bounds<V>();
  return {filled ? box.x1 : none.x1, filled ? box.y1 : none.y1, filled ? box.x2 : none.x2,
          filled ? box.y2 : none.y2};
}

// Width over height, for a sample in which every box counts alike, whatever its size.
template <class T>
float typical_aspect(const Box<T>* boxes, int64_t count) {
  T widths = 0, heights = 0;
  for (int64_t i = 0; i < count; i += count / 16 | 1) {
    const T width = boxes[i].x2 - boxes[i].x1, height = boxes[i].y2 - boxes[i].y1;
    if (!(width > 0 && height > 0 && width + height < kInfinity)) continue;
    widths += width / (width + height), heights += height / (width + height);
  }
  return heights > 0 ? float(lesser<T>(greater<T>(widths / heights, 1e-9), 1e9)) : 1;
}

template <class T>
class BoundsTree {
 public:
  // `narrow` rounds each IoU to float. `searches` only tells how much effort is worth it.
  BoundsTree(const Box<T>* boxes, int64_t count, bool narrow, int64_t searches, int threads)
      : narrow_(narrow && sizeof(T) == 8),
        leaf_count_(divide_up(count, kFanOut)),
        ids_(count),
        leaves_(leaf_count_),
        nodes_(leaf_count_ / (kFanOut - 1) + kMostLevels) {
    const bool arranged = lesser(count, searches) > kFewBoxes;
    Scratch<Point> centres(arranged ? count : 0);
    if (arranged) {
      // Leaves that are square on this scale have the boxes' own proportions.
      const Point stretch{1, typical_aspect(boxes, count), 0, 0};
      each_box(count, threads, [&](int64_t i) { centres[i] = centre(boxes[i]) * stretch; });
    }
    lay_out(centres, count, arranged ? kFanOut : count, ids_,
            threads_for(count * tuning::kBoxNanoseconds, threads));

    Scratch<Box<T>> bounds(leaf_count_);
    each_box(leaf_count_, threads, [&](int64_t leaf) {
      Box<V> all = no_bounds<V>();
      for (int v = 0; v < kVectors; ++v) {
        const Box<V> lanes = unless_empty(
            gather<Box, T>([&](int64_t slot) -> const Box<T>& { return boxes[ids_[slot]]; },
                           leaf* kFanOut + v * kLanes<T>, count));
        leaves_[leaf].boxes[v] = Metric::measure(lanes);
        all = widened(all, lanes);
      }
      bounds[leaf] = across_lanes(all);
    });
    for (int64_t slot = count; slot < leaf_count_ * kFanOut; ++slot) remove(slot);
    build_levels(bounds);
  }

  int32_t box_in(int64_t slot) const { return int32_t(ids_[slot]); }

  void remove(uint64_t slot) {
    leaves_[slot / kFanOut].boxes[slot % kFanOut / kLanes<T>].box.x1[slot % kLanes<T>] = HUGE_VAL;
  }

  // Removes every box, but keeps their slots.
  void clear() {
    const Box<V> nowhere = no_bounds<V>();
    for (int64_t leaf = 0; leaf < leaf_count_; ++leaf) {
      for (Lanes& lanes : leaves_[leaf].boxes) lanes.box = nowhere;
    }
    for (int64_t node = 0; depth_ > 0 && node <= first_nodes_[depth_ - 1]; ++node) {
      for (Box<V>& bounds : nodes_[node].bounds) bounds = nowhere;
    }
  }

  // Makes `box` the box of a slot. Searches stay quick if it is near the one that the slot was for.
  BOXOPS_INLINE void put(uint64_t slot, Box<T> box) {
    box = unless_empty(box);
    const auto set = [](Box<V>& lanes, uint64_t lane, const Box<T>& to) BOXOPS_LAMBDA {
      lanes.x1[lane] = to.x1, lanes.y1[lane] = to.y1, lanes.x2[lane] = to.x2,
      lanes.y2[lane] = to.y2;
    };
    Lanes& own = leaves_[slot / kFanOut].boxes[slot % kFanOut / kLanes<T>];
    set(own.box, slot % kLanes<T>, box);
    own.area[slot % kLanes<T>] = Metric::measure(box).area;
    for (int level = 0; level < depth_; ++level) {
      slot /= kFanOut;
      Box<V>& all = nodes_[first_nodes_[level] + slot / kFanOut].bounds[slot % kFanOut / kLanes<T>];
      const uint64_t lane = slot % kLanes<T>;
      set(all, lane, widened<T>({all.x1[lane], all.y1[lane], all.x2[lane], all.y2[lane]}, box));
    }
  }

  // Calls `use(slot, iou)` where the IoU is positive and at least `least`, which `use` may raise.
  template <class Use>
  BOXOPS_INLINE void each(const Box<T>& box, const T& least, Use use) const {
    const auto own = Metric::measure(splat_record<Box>(unless_empty(box)));
    each_leaf(own.box, [&](int64_t leaf) BOXOPS_LAMBDA {
      T ious[kFanOut];
      uint64_t met = 0;
      for (int v = 0; v < kVectors; ++v) {
        V iou = Metric::value(own, leaves_[leaf].boxes[v], Epsilons<V>{});
        using Floats = Vec<float, kLanes<T>>;
        if (narrow_) iou = __builtin_convertvector(__builtin_convertvector(iou, Floats), V);
        store(ious + v * kLanes<T>, iou);
        met |= bits((iou > 0) & (iou >= least)) << v * kLanes<T>;
      }
      for (; met; met &= met - 1) use(leaf * kFanOut + lowest_bit(met), ious[lowest_bit(met)]);
    });
  }

  // Calls `use(slot)` for each box that `touches` the window, which may be inverted.
  template <class Use>
  BOXOPS_INLINE void each_touching(const Box<T>& window, Use use) const {
    const Box<V> own = splat_record<Box>(window);
    each_leaf(own, [&](int64_t leaf) BOXOPS_LAMBDA {
      uint64_t met = 0;
      for (int v = 0; v < kVectors; ++v) {
        met |= bits(touches(own, leaves_[leaf].boxes[v].box)) << v * kLanes<T>;
      }
      for (; met; met &= met - 1) use(leaf * kFanOut + lowest_bit(met));
    });
  }

 private:
  using Metric = Iou<Upright>;
  using V = Vec<T>;
  using Lanes = Metric::Measured<V>;

  static constexpr int kFanOut = 16, kVectors = kFanOut / kLanes<T>, kMostLevels = 8;
  static constexpr int64_t kFewBoxes = 48;

  struct Leaf {
    Lanes boxes[kVectors];
  };

  struct Node {
    Box<V> bounds[kVectors];
  };

  // Overwrites the leaves' `bounds` with those of each level above in turn.
  void build_levels(Box<T>* bounds) {
    int64_t node = 0;
    for (int64_t children = leaf_count_; children > 1; children = divide_up(children, kFanOut)) {
      first_nodes_[depth_++] = node;
      for (int64_t first = 0; first < children; first += kFanOut, ++node) {
        Box<T> all = no_bounds<T>();
        for (int v = 0; v < kVectors; ++v) {
          nodes_[node].bounds[v] = gather<Box, T>([&](int lane) {
            const int64_t child = first + v * kLanes<T> + lane;
            return child < children ? bounds[child] : no_bounds<T>();
          });
          all = widened(all, across_lanes(nodes_[node].bounds[v]));
        }
        bounds[first / kFanOut] = all;
      }
    }
  }

  template <class Use>
  BOXOPS_INLINE void each_leaf(const Box<V>& window, Use use) const {
    struct Visit {
      uint32_t place, level;
    } pending[kMostLevels * kFanOut];
    pending[0] = {0, uint32_t(depth_)};
    for (int waiting = leaf_count_ > 0; waiting > 0;) {
      const auto [place, level] = pending[--waiting];
      if (level == 0) {
        use(place);
        continue;
      }
      const Node& node = nodes_[first_nodes_[level - 1] + place];
      uint64_t met = 0;
      for (int v = 0; v < kVectors; ++v)
        met |= bits(touches(window, node.bounds[v])) << v * kLanes<T>;
      for (; met; met &= met - 1)
        pending[waiting++] = {place * kFanOut + lowest_bit(met), level - 1};
    }
  }

  const bool narrow_;
  const int64_t leaf_count_;
  Scratch<uint32_t> ids_;
  Scratch<Leaf> leaves_;
  Scratch<Node> nodes_;
  int64_t first_nodes_[kMostLevels];  // from the leaves' parents up to the root
  int depth_ = 0;
};

}  // namespace boxops::cpu::BOXOPS_TARGET
