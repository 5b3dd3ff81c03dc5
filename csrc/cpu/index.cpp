#include "cpu/index.h"

#include "cpu/parallel.h"

namespace boxops::cpu::BOXOPS_TARGET {

using tuning::kFanOut;

// Returns the bounds of its points.
Window Index::fill_leaf(int64_t leaf, const float* coordinates, int64_t stride, int64_t count) {
  using V = Vec<float>;
  const auto point_at = [=](int64_t i) {
    return Point{coordinates[i], coordinates[stride + i], coordinates[2 * stride + i],
                 coordinates[3 * stride + i]};
  };
  const int bins = bins_, mask_bytes = mask_bytes_;
  const float top = float(bins) - 0.5f;
  const Scale scale = scales_[leaf] = Scale(typical_range(count, 16, point_at), top);
  uint8_t* const masks = masks_ + leaf * leaf_bytes_;
  memset(masks, 0, leaf_bytes_);
  Window bounds = kNowhere;
  for (int64_t first = 0; first < leaf_lines_ * kLinePoints; first += kLinePoints) {
    const int size = int(lesser<int64_t>(kLinePoints, count - first));
    uint32_t offsets[4][kLinePoints];
    for (int d = 0; d < 4; ++d) {
      V low = splat(bounds.low[d]), high = splat(bounds.high[d]);
      for (int i = 0; i < size; i += kLanes<float>) {
        const V numbers = load<V>(coordinates + d * stride + first + i);
        low = lesser(numbers, low), high = greater(numbers, high);  // passes over NaN
        store(offsets[d] + i, (scale(d, numbers, top) + (d * (bins + 1) + 1)) * mask_bytes);
      }
      bounds.low[d] = least(low), bounds.high[d] = greatest(high);
    }
    // Neighbours often share a bin, so each step moves on to another byte.
    for (int bit = 0; bit < 8; ++bit) {
      uint8_t* byte = masks + first / 8;
      for (int64_t i = bit; i < size; i += 8, ++byte) {
        for (int d = 0; d < 4; ++d) byte[offsets[d][i]] |= uint8_t(1 << bit);
      }
    }
    for (int d = 0; d < 4; ++d) {
      uint8_t* line = masks + d * (bins + 1) * mask_bytes + first / 8;
      Vec<uint8_t> below[kLine / kVectorBytes] = {};
      for (int bin = 0; bin < bins; ++bin) {
        line += mask_bytes;
        for (int v = 0; v < kLine / kVectorBytes; ++v) {
          store(line + v * kVectorBytes, below[v] |= load<Vec<uint8_t>>(line + v * kVectorBytes));
        }
      }
    }
    uint64_t* present = present_ + (leaf * leaf_lines_ * kLinePoints + first) / 64;
    for (int w = 0; w < kLinePoints / 64; ++w) present[w] = low_bits(greater(size - 64 * w, 0));
  }
  return bounds;
}

// Overwrites the leaves' `bounds` with those of each level above in turn.
void Index::build_tree(Window* bounds) {
  int64_t node = 0;
  for (int64_t children = leaf_count_; children > 1; children = divide_up(children, kFanOut)) {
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

Index::Index(const float* coordinates, int64_t stride, int64_t count, int threads)
    : line_count_(divide_up(count, kLinePoints)),
      leaf_lines_(count <= tuning::kOneLeafBoxes ? line_count_ : tuning::kLeafBoxes / kLinePoints),
      leaf_count_(divide_up(line_count_, leaf_lines_)),
      bins_(leaf_lines_ > 2 ? 2 * tuning::kBins : tuning::kBins),
      // An even number of lines would crowd the masks into a few sets of the cache.
      mask_bytes_(int(leaf_lines_ > 2 ? leaf_lines_ | 1 : leaf_lines_) * kLine),
      leaf_bytes_(4 * (bins_ + 1) * mask_bytes_),
      visit_room_(leaf_count_ * tuning::kBatch + kFanOut),
      masks_(leaf_count_ * leaf_bytes_),
      scales_(leaf_count_),
      present_(leaf_count_ * leaf_lines_ * kLinePoints / 64),
      nodes_(leaf_count_ / (kFanOut - 1) + bit_width(leaf_count_)),
      places_(2 * visit_room_),
      place_windows_(2 * visit_room_) {
  const int64_t leaf_boxes = leaf_lines_ * kLinePoints;
  Scratch<Window> bounds(leaf_count_);
  parallel_for(leaf_count_, threads, [&](int64_t leaf) {
    const int64_t first = leaf * leaf_boxes;
    bounds[leaf] = fill_leaf(leaf, coordinates + first, stride, lesser(leaf_boxes, count - first));
  });
  build_tree(bounds);
}

Index::Visits Index::visit_buffer(int which) const {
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
      memset(below.windows + below.count, visits.windows[v], kFanOut);
      below.count += list_bits(met & low_bits(level.children - first_child), first_child,
                               below.places + below.count);
    }
    visits = below;
  }
  // A single leaf empties from the front.
  while (leaf_count_ == 1 && first_line_ + 1 < line_count_ &&
         !any(load<Vec<uint8_t, kLine>>(present_ + first_line_ * kLinePoints / 64))) {
    ++first_line_;
  }
  windows_ = windows;
  pending_ = visits;
}

int64_t Index::read_masks(Hits& hits) {
  using Words = Vec<uint32_t>;
  const int64_t lines = leaf_lines_ - first_line_;
  const int64_t count = lesser(pending_.count, lesser<int64_t>(kMostLines / lines, tuning::kBatch));
  pending_.count -= count;
  const uint32_t* leaves = pending_.places + pending_.count;
  const uint8_t* windows = pending_.windows + pending_.count;

  // Where the masks start of the points below each window, and of those not above it.
  uint32_t low[tuning::kBatch][4], high[tuning::kBatch][4];
  const float top = float(bins_) - 0.5f;
  const Vec<int32_t, 4> first_bins = Vec<int32_t, 4>{0, 1, 2, 3} * (bins_ + 1);
  for (int64_t v = 0, mask_bytes = mask_bytes_; v < count; ++v) {
    const Scale scale = scales_[leaves[v]];
    const Window window = windows_[windows[v]];
    store(low[v], (first_bins + scale(window.low, top)) * int(mask_bytes));
    store(high[v], (first_bins + 1 + scale(window.high, top)) * int(mask_bytes));
  }

  uint16_t empty[kMostLines + 4];  // a bit for each word
  int64_t line = 0;
  for (int64_t v = 0; v < count; ++v) {
    const uint32_t first_slot = uint32_t((leaves[v] * leaf_lines_ + first_line_) * kLinePoints);
    const uint8_t* masks = masks_ + leaves[v] * leaf_bytes_ + first_line_ * kLine;
    const uint8_t* present = reinterpret_cast<uint8_t*>(present_.data()) + first_slot / 8;
    for (int64_t l = 0; l < lines; ++l, ++line, masks += kLine, present += kLine) {
      uint64_t zeros = 0;
      for (int at = 0; at < kLine; at += kVectorBytes) {
        const auto mask = [&](const uint32_t (&offsets)[4], int d)
                              BOXOPS_LAMBDA { return load<Words>(masks + offsets[d] + at); };
        const Words inside =
            (mask(high[v], 0) & mask(high[v], 1)) & (mask(high[v], 2) & mask(high[v], 3)) &
            ~((mask(low[v], 0) | mask(low[v], 1)) | (mask(low[v], 2) | mask(low[v], 3))) &
            load<Words>(present + at);
        store(hits.words + line * kLineWords + at / 4, inside);
        zeros |= bits(inside == 0) << at / 4;
      }
      empty[line] = uint16_t(zeros);
      hits.first_slots[line] = uint32_t(first_slot + l * kLinePoints);
      hits.windows[line] = windows[v];
    }
  }
  store(empty + line, ~uint64_t(0));

  int64_t open = 0;
  for (int64_t l = 0; l < line; l += 4) {
    open += list_bits(~load<uint64_t>(empty + l), uint32_t(l * kLineWords), hits.open + open);
  }
  return open;
}

}  // namespace boxops::cpu::BOXOPS_TARGET
