// Finds the points inside windows, for a batch of windows at a time and with almost no branch that
// depends on the data.
//
// Each coordinate is cut into bins, and for each bin a bitmask holds the points below it. The
// points in a range of bins are then one mask less another, so eight loads test a whole vector of
// points against a window. Every map from coordinates to bins keeps their order, so no point is
// missed; a poor one only lets more through.
//
// Many points are cut into leaves, each with its own bins, under a tree of bounds; they must come
// in the order that `lay_out` gives. Few points are one leaf, in any order. A point's number is its
// slot.
#pragma once

#include "cpu/layout.h"
#include "cpu/scratch.h"
#include "cpu/tuning.h"

namespace boxops::cpu::BOXOPS_TARGET {

class Index {
 public:
  // Coordinate d of point i is `coordinates[d * stride + i]`, up to a whole number of vectors.
  Index(const float* coordinates, int64_t stride, int64_t count, int threads);

  // A bit for each point that is not yet removed: the word of 64 that has this slot's.
  BOXOPS_INLINE uint64_t present(uint64_t slot) const { return present_[slot / 64]; }

  // Removes `first + i` for each bit i of `slots`. They must be in one word.
  BOXOPS_INLINE void remove(uint64_t first, uint64_t slots) {
    present_[first / 64] &= ~(slots << first % 64);
  }

  // Starts a search with up to `kBatch` windows, which must outlive it.
  void search(const Window* windows, int count);

  // Calls `use(window, first)` for the runs of `kRun` slots from `first` on in which the search
  // finds a point. It may find points that were removed while it ran. Windows are read from the
  // last to the first, so what `use` removes for one window never hides a point from a later one.
  template <int kRun, class Use>
  BOXOPS_INLINE void each_hit(Use use) {
    Hits hits;
    while (pending_.count > 0) {
      // Each round takes one run from every word that has any left.
      for (int64_t left = read_masks(hits), still; left > 0; left = still) {
        still = 0;
        for (int64_t i = 0; i < left; ++i) {
          const uint32_t at = hits.open[i], word = hits.words[at];
          const uint32_t first = __builtin_ctz(word) & -kRun,
                         rest = word & uint32_t(~low_bits(kRun) << first);
          hits.words[at] = rest;
          hits.open[still] = at;
          still += rest != 0;
          use(hits.windows[at / kLineWords],
              hits.first_slots[at / kLineWords] + at % kLineWords * 32 + first);
        }
      }
    }
  }

 private:
  // A mask is read a cache line at a time.
  static constexpr int kLine = 64, kLinePoints = 8 * kLine, kLineWords = kLine / 4;
  // What `read_masks` reads at once.
  static constexpr int kMostLines = 64;
  static_assert(kMostLines * kLinePoints >= tuning::kOneLeafBoxes);

  // (window, node or leaf) pairs.
  struct Visits {
    uint32_t* places;
    uint8_t* windows;
    int64_t count;
  };

  // The points found in some lines, and which words of them are not empty.
  struct Hits {
    alignas(kLine) uint32_t words[kMostLines * kLineWords];
    uint32_t first_slots[kMostLines];
    uint8_t windows[kMostLines];
    uint32_t open[kMostLines * kLineWords + kListSlack];
  };

  struct alignas(64) Node {
    float low[4][tuning::kFanOut], high[4][tuning::kFanOut];
  };

  struct Level {
    int64_t first_node, children;
  };

  Window fill_leaf(int64_t leaf, const float* coordinates, int64_t stride, int64_t count);
  // Reads some pending leaves, and returns the length of `hits.open`.
  int64_t read_masks(Hits& hits);
  void build_tree(Window* bounds);
  Visits visit_buffer(int which) const;

  const int64_t line_count_, leaf_lines_, leaf_count_;
  const int bins_, mask_bytes_;
  const int64_t leaf_bytes_, visit_room_;
  Scratch<uint8_t> masks_;  // [leaf, coordinate, bins + 1]
  Scratch<Scale> scales_;
  Scratch<uint64_t> present_;
  Scratch<Node> nodes_;
  Scratch<uint32_t> places_;  // two buffers of visits
  Scratch<uint8_t> place_windows_;
  Level levels_[32];  // from the leaves' parents up to the root
  int depth_ = 0;

  int64_t first_line_ = 0;  // those before it are empty
  const Window* windows_ = nullptr;
  Visits pending_{};  // the leaves that the search has yet to read
};

}  // namespace boxops::cpu::BOXOPS_TARGET
