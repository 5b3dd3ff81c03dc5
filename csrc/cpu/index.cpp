#include "cpu/index.h"

#include "cpu/parallel.h"

namespace boxops::cpu::BOXOPS_TARGET {

using tuning::kFanOut;
using tuning::kLeafBoxes;

// Returns the bounds of its points.
Window Index::fill_leaf(int64_t leaf, const Point* points, const uint32_t* ids, int64_t count) {
  const auto point_at = [=](int64_t i) { return points[ids[i]]; };
  const Scale scale = scales_[leaf] = Scale(typical_range(count, 24, point_at), 255);
  Window bounds = kNowhere;
  uint32_t packed[kLeafBoxes];
  for (int64_t i = 0; i < count; ++i) {
    const Point point = point_at(i);
    bounds = widened(bounds, {point, point});
    store(packed + i, low_bytes(scale(point, 255)));
  }
  memset(packed + count, 0, (kLeafBoxes - count) * sizeof(uint32_t));
  Leaf& __restrict target = leaves_[leaf];
  for (int i = 0; i < kLeafBoxes; ++i) {
    for (int d = 0; d < 4; ++d) target.bytes[d][i] = reinterpret_cast<uint8_t*>(packed)[4 * i + d];
  }
  for (int w = 0; w < kLeafWords; ++w) {
    present_[leaf * kLeafWords + w] = low_bits(greater<int64_t>(count - 64 * w, 0));
  }
  return bounds;
}

// Overwrites the leaves' `bounds` with those of each level above in turn.
void Index::build_tree(Window* bounds) {
  int64_t node = 0;
  for (int64_t children = leaf_count_; depth_ == 0 || children > 1;
       children = divide_up(children, kFanOut)) {
    levels_[depth_++] = {node, children};
    for (int64_t first = 0; first < children; first += kFanOut, ++node) {
      Window all = kNowhere;
      for (int i = 0; i < kFanOut; ++i) {
        const Window child = first + i < children ? bounds[first + i] : kNowhere;
        for (int d = 0; d < 4; ++d) {
          nodes_[node].low[d][i] = child.low[d];
          nodes_[node].high[d][i] = child.high[d];
        }
        all = widened(all, child);
      }
      bounds[first / kFanOut] = all;
    }
  }
}

Index::Index(const Point* points, int64_t count, uint32_t* ids, int threads)
    : leaf_count_(divide_up(count, kLeafBoxes)),
      visit_room_(leaf_count_ * tuning::kBatch + Visits::kSlack),
      leaves_(leaf_count_),
      scales_(leaf_count_),
      present_(leaf_count_ * kLeafWords),
      nodes_(leaf_count_ / (kFanOut - 1) + bit_width(leaf_count_)),
      places_(2 * visit_room_ + kMostHits + Visits::kSlack),
      place_windows_(2 * visit_room_ + kMostHits + Visits::kSlack) {
  lay_out(points, count, kLeafBoxes, ids, threads);
  Scratch<Window> bounds(leaf_count_);
  parallel_ranges(leaf_count_, 16, threads, [&](int64_t begin, int64_t end) {
    for (int64_t leaf = begin; leaf < end; ++leaf) {
      const int64_t first = leaf * kLeafBoxes;
      bounds[leaf] =
          fill_leaf(leaf, points, ids + first, lesser<int64_t>(kLeafBoxes, count - first));
    }
  });
  build_tree(bounds);
}

Visits Index::visit_buffer(int which) const {
  return {places_ + which * visit_room_, place_windows_ + which * visit_room_, 0};
}

void Index::search(const Window* windows, int count) {
  Visits visits = visit_buffer(depth_ % 2);
  for (int w = 0; w < count; ++w) {
    visits.places[visits.count] = 0;
    visits.windows[visits.count] = uint8_t(w);
    visits.count += windows[w].low[0] <= windows[w].high[0];
  }
  for (int depth = depth_ - 1; depth >= 0; --depth) {
    const Level level = levels_[depth];
    const Node* nodes = nodes_ + level.first_node;
    const int width = int(lesser<int64_t>(level.children, kFanOut));
    Visits below = visit_buffer(depth % 2);
    for (int64_t v = 0; v < visits.count; ++v) {
      const uint32_t first_child = visits.places[v] * kFanOut;
      const Node& node = nodes[visits.places[v]];
      const float* window = reinterpret_cast<const float*>(windows + visits.windows[v]);
      uint64_t met = 0;
      for (int i = 0; i < width; i += kLanes<float>) {
        const auto meets = [&](int d) BOXOPS_LAMBDA {
          return (load<Vec<float>>(node.low[d] + i) <= window[4 + d]) &
                 (load<Vec<float>>(node.high[d] + i) >= window[d]);
        };
        met |= bits((meets(0) & meets(1)) & (meets(2) & meets(3))) << i;
      }
      below.append(met & low_bits(level.children - first_child), first_child, visits.windows[v]);
    }
    visits = below;
  }
  windows_ = windows;
  pending_ = visits;
}

Visits Index::next_hits() {
  struct Word {
    uint64_t bits;
    uint32_t first_slot;
    uint32_t window;
  };

  Visits hits = visit_buffer(2);
  while (hits.count == 0 && pending_.count > 0) {
    const int64_t count = lesser<int64_t>(pending_.count, kLeavesAtOnce);
    pending_.count -= count;
    const uint32_t* leaves = pending_.places + pending_.count;
    const uint8_t* windows = pending_.windows + pending_.count;

    // A byte b is inside [low, high] unless b - low > high - low, which the offset of 128 turns
    // into the signed comparison that processors have.
    uint8_t offsets[kLeavesAtOnce][4], limits[kLeavesAtOnce][4];
    for (int64_t v = 0; v < count; ++v) {
      const Scale& scale = scales_[leaves[v]];
      const Window& window = windows_[windows[v]];
      const auto low = scale(window.low, 255), high = scale(window.high, 255);
      store(offsets[v], low_bytes(128 - low));
      store(limits[v], low_bytes(high - low + 128));
    }

    Word words[kLeavesAtOnce * kLeafWords];
    int64_t found = 0;
    for (int64_t v = 0; v < count; ++v) {
      const uint32_t leaf = leaves[v], window = windows[v];
      const Leaf& points = leaves_[leaf];
      const uint64_t* present = present_ + int64_t(leaf) * kLeafWords;
      Vec<uint8_t> offset[4];
      Vec<int8_t> limit[4];
      for (int d = 0; d < 4; ++d) {
        offset[d] = splat(offsets[v][d]);
        limit[d] = splat(int8_t(limits[v][d]));
      }
      for (int w = 0; w < kLeafWords; ++w) {
        uint64_t missed = 0;
        for (int i = 0; i < 64; i += kVectorBytes) {
          const auto outside = [&](int d) BOXOPS_LAMBDA {
            return Vec<int8_t>(load<Vec<uint8_t>>(points.bytes[d] + 64 * w + i) + offset[d]) >
                   limit[d];
          };
          missed |= bits((outside(0) | outside(1)) | (outside(2) | outside(3))) << i;
        }
        const uint64_t inside = present[w] & ~missed;
        words[found] = {inside, leaf * kLeafBoxes + 64 * w, window};
        found += inside != 0;
      }
    }
    for (int64_t i = 0; i < found; ++i) {
      hits.append(words[i].bits, words[i].first_slot, uint8_t(words[i].window));
    }
  }
  return hits;
}

}  // namespace boxops::cpu::BOXOPS_TARGET
