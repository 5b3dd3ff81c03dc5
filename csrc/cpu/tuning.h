// The CPU kernels' main tuning constants. None of them changes a result. Sizes that only one class
// uses, such as the width of a tree's node, stand in that class.
#pragma once

#include <cstdint>

namespace boxops::cpu::tuning {

// Threads. Work is shared if it takes one thread `kSharedNanoseconds`; on a busy machine, only if
// it takes `kSharedWhenBusyNanoseconds`. The machine counts as busy after a team has lost
// `kStallNanoseconds`, for up to `kLargestPauseFactor` times what was lost.
constexpr double kSharedNanoseconds = 200e3;
constexpr double kSharedWhenBusyNanoseconds = 10e6;
constexpr double kStallNanoseconds = 500e3;
constexpr double kLargestPauseFactor = 256;
constexpr double kLongestPauseNanoseconds = 2e9;

// What one item takes on a fast core, to estimate work by. They err on the low side.
constexpr double kBoxNanoseconds = 2;         // a box that is read or moved on its own
constexpr double kTiledBoxNanoseconds = 0.3;  // an axis-aligned box that is read into a tile
constexpr double kPairNanoseconds = 0.1;      // the IoU of two such boxes, in float
constexpr double kGradientFactor = 4;         // a gradient, against its value
constexpr double kRotatedBoxNanoseconds = 15;
constexpr double kRotatedPairNanoseconds = 0.3;   // most are apart
constexpr double kSuppressedBoxNanoseconds = 11;  // a box in NMS
constexpr double kScoreByteNanoseconds = 0.015;   // a byte of the scores in multiclass_nms' scan
constexpr double kAnchorNanoseconds = 1;
constexpr double kAnchorPairNanoseconds = 0.05;  // most truths miss a tile
constexpr double kSearchNanoseconds = 20;        // a search in a tree of bounds
constexpr double kDetectionNanoseconds = 40;     // a detection that is evaluated

// The size of a task, in loops over boxes and over searches.
constexpr int64_t kBoxesPerTask = 16384;
constexpr int64_t kSearchesPerTask = 256;

// Pairwise matrix: the boxes of each side that one task holds in L1.
constexpr int64_t kTileBoxes = 512;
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

// With a cap on the output, the first attempt ranks this many candidates for each one wanted, plus
// a floor. Each further attempt ranks `kRetryGrowth` times as many.
constexpr int64_t kCandidatesPerOutput = 4;
constexpr int64_t kLeastCandidates = 256;
constexpr int64_t kRetryGrowth = 4;

// multiclass_nms: the least scores for each thread that scans an image, and the classes below which
// gapless rows are one line even when only a row's best is wanted.
constexpr int64_t kScoresPerThread = 50'000;
constexpr int64_t kFewClasses = 32;

// Evaluation: the truths of an image and class that need no tree, and how far ahead to prefetch.
constexpr int64_t kFewTruths = 24;
constexpr int64_t kLookAhead = 16;

}  // namespace boxops::cpu::tuning
