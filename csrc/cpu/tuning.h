// The CPU kernels' tuning constants. None of them changes a result.
#pragma once

#include <cstdint>

namespace boxops::cpu::tuning {

// Pairwise matrix: the boxes of each side that one task holds in L1, the least work for
// threads, and how many pairs cost as much as reading a box.
constexpr int64_t kTileBoxes = 512;
constexpr int64_t kParallelPairs = 40'000;
constexpr int64_t kPairsPerBox = 8;
// Below this many columns, vectors run along the rows.
constexpr int64_t kFewColumns = 8;
// A tile's bounds pay from this many boxes in it, and this many that may miss it.
constexpr int64_t kBoundedBoxes = 128;
constexpr int64_t kBoundedOthers = 3;

// Sorting: up to this many items are ranked by counting, and a radix digit has at most these bits.
constexpr int64_t kCountingSortItems = 112;
constexpr int kDigitBits = 11;

// Suppression: the candidates settled at a time (16 or 32), and the vector tests of a sweep up to
// which it beats building an index. With more, it still pays while a batch keeps at most
// `kSweepKept` boxes that each remove one in `kSweepYield`.
constexpr int kBatch = 32;
constexpr int64_t kSweepTests = 640;
constexpr int kSweepKept = 12;
constexpr int kSweepYield = 30;

// The index: the most boxes in a single leaf, else the boxes of each leaf (multiples of 512); the
// bins of a coordinate, doubled in a large single leaf; and the children of a node (at most 64).
constexpr int kOneLeafBoxes = 5120;
constexpr int kLeafBoxes = 512;
constexpr int kBins = 32;
constexpr int kFanOut = 32;

// The least boxes for threads across groups, and within one group.
constexpr int64_t kParallelGroupedBoxes = 1500;
constexpr int64_t kParallelBoxes = 100'000;

// With a cap on the output, the first attempt ranks this many candidates for each one wanted, plus
// a floor. Each further attempt ranks `kRetryGrowth` times as many.
constexpr int64_t kCandidatesPerOutput = 4;
constexpr int64_t kLeastCandidates = 256;
constexpr int64_t kRetryGrowth = 4;

// multiclass_nms: the least scores for threads, and the classes below which gapless rows are one
// line even when only a row's best is wanted.
constexpr int64_t kParallelScores = 100'000;
constexpr int64_t kFewClasses = 32;

}  // namespace boxops::cpu::tuning
