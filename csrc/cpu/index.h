// Finds the points inside windows, for a batch of windows at a time and with almost no branch that
// depends on the data.
//
// Points are laid out by `lay_out` and cut into leaves; a point's place in that layout is its
// slot. A tree of bounds leads to the leaves that a window meets. A leaf
// holds each coordinate as a byte on its own scale, so one instruction compares a whole vector of
// points. Every map from coordinates to bytes keeps their order, so no point is missed; a poor
// layout or scale only lets more through.
#pragma once

#include "cpu/layout.h"
#include "cpu/sort.h"

namespace boxops::cpu::BOXOPS_TARGET {

// (window, place) pairs, where a place is a node, a leaf or a slot.
struct Visits {
  // `append` may write this far past the end.
  static constexpr int kSlack = 64;

  uint32_t* places;
  uint8_t* windows;
  int64_t count;

  // Adds `first + i` for each bit i of `word`. It writes four at a time, wanted or not, which costs
  // less than guessing how many there are.
  BOXOPS_INLINE void append(uint64_t word, uint32_t first, uint8_t window) {
    int64_t at = count;
    count += __builtin_popcountll(word);
    do {
      store(windows + at, window * 0x01010101u);
      for (int i = 0; i < 4; ++i, word &= word - 1) {
        places[at++] = first + lowest_bit(word | uint64_t(1) << 63);
      }
    } while (word);
  }
};

class Index {
 public:
  // `ids[slot]` receives the number of the point in each slot.
  Index(const Point* points, int64_t count, uint32_t* ids, int threads);

  BOXOPS_INLINE bool holds(uint32_t slot) const { return present_[slot / 64] >> slot % 64 & 1; }

  BOXOPS_INLINE void remove_if(uint32_t slot, uint64_t condition) {
    present_[slot / 64] &= ~(condition << slot % 64);
  }

  // Starts a search with up to `kBatch` windows, which must outlive it.
  void search(const Window* windows, int count);

  // The next (window, slot) pairs of the search, among the points not yet removed; none at its end.
  // The caller may write up to `Visits::kSlack` entries past them.
  Visits next_hits();

 private:
  static constexpr int kLeafWords = tuning::kLeafBoxes / 64;
  static constexpr int kLeavesAtOnce = 64;
  static constexpr int kMostHits = kLeavesAtOnce * tuning::kLeafBoxes;

  struct alignas(64) Leaf {
    uint8_t bytes[4][tuning::kLeafBoxes];
  };

  struct alignas(64) Node {
    float low[4][tuning::kFanOut], high[4][tuning::kFanOut];
  };

  struct Level {
    int64_t first_node, children;
  };

  Window fill_leaf(int64_t leaf, const Point* points, const uint32_t* ids, int64_t count);
  void build_tree(Window* bounds);
  Visits visit_buffer(int which) const;

  const int64_t leaf_count_;
  const int64_t visit_room_;
  Scratch<Leaf> leaves_;
  Scratch<Scale> scales_;
  Scratch<uint64_t> present_;
  Scratch<Node> nodes_;
  Scratch<uint32_t> places_;  // two buffers of visits, then the hits
  Scratch<uint8_t> place_windows_;
  Level levels_[32];  // from the leaves' parents up to the root
  int depth_ = 0;

  const Window* windows_ = nullptr;
  Visits pending_{};  // the leaves that the search has yet to read
};

}  // namespace boxops::cpu::BOXOPS_TARGET
