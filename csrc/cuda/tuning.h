// The CUDA kernels' tuning constants. None of them changes a result. The host harness takes the
// second value of each pair, so that a few thousand boxes reach every path.
#pragma once

namespace boxops::cuda::tuning {

constexpr int pick([[maybe_unused]] int on_gpu, [[maybe_unused]] int on_host) {
#if defined(BOXOPS_HARNESS)
  return on_host;
#else
  return on_gpu;
#endif
}

// Kernels that stream over boxes or scores: the threads of a block, and the most blocks along the
// batch or in a grid-stride loop.
constexpr int kStreamThreads = pick(256, 64);
constexpr int kMostBlocks = pick(65535, 3);

// Pairwise matrix: the most rows that a thread writes, the blocks that fill a GPU, and the shared
// memory for a block's rows.
constexpr int kRowsPerThread = pick(32, 4);
constexpr int kWantedBlocks = pick(512, 4);
constexpr int kRowBytes = pick(24 << 10, 1 << 10);

// Kernels that sort and suppress: the threads of a block. One launch takes four boxes for each.
constexpr int kSuppressThreads = pick(512, 64);
// The sorted runs that one pass merges.
constexpr int kMergeWays = pick(8, 3);
// NMS in rounds: the least boxes that repay an index of the kept ones, and the tiles of a round.
constexpr int kRoundsFrom = pick(1 << 17, 3072);
constexpr int kRoundTiles = pick(16, 2);

// multiclass_nms: the scores that a thread loads at once, and the threads that share a box whose
// classes are adjacent in memory.
constexpr int kScoresPerThread = pick(10, 3);
constexpr int kThreadsPerBox = 8;

}  // namespace boxops::cuda::tuning
