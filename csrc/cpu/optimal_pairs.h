// The one-to-one pairing with the largest total IoU, for boxes of which most pairs are apart. Rows
// are the boxes that choose, columns the slots of the tree, and a pair costs minus its IoU. A row's
// pairs are looked up when they are needed, so memory follows the boxes and time the pairs that
// overlap.
#pragma once

#include "core/augmenting_path.h"
#include "cpu/scratch.h"

namespace boxops::cpu::BOXOPS_TARGET {

// A `Search`, as `add_row` describes. `Finder` is one of overlap_finder.h.
template <class Finder, class T = typename Finder::Number>
class OptimalPairs {
 public:
  // `partners` and `ious` have each row's column and their IoU. A pair needs an IoU of `least`.
  OptimalPairs(const Finder& finder, int64_t columns, T least, int32_t* partners, T* ious)
      : finder_(finder),
        least_(least),
        ious_(ious),
        columns_(columns),
        row_of_(columns),
        from_(columns),
        reached_(columns),
        heap_(columns),
        pairing{partners, row_of_, from_} {
    for (int64_t i = 0; i < columns; ++i) {
      columns_[i] = {0, HUGE_VAL, kUnknown, 0, kOutside};
      row_of_[i] = kUnpaired;
    }
  }

  // Pairs one more row, whose partner so far must be the column that it overlaps most.
  void add(int32_t row) {
    if (int32_t& holder = row_of_[pairing.column_of[row]]; holder == kUnpaired) {
      holder = row;
      return;
    }
    pairing.column_of[row] = kUnpaired;
    add_row(*this, row, 0);
  }

  BOXOPS_INLINE Nearest scan(int32_t row, double spent, double limit) {
    limit = lesser(limit, free_.distance);
    const int32_t held = pairing.column_of[row];
    if (held == kUnpaired || spent + columns_[held].next_best < limit) {
      double next_best = HUGE_VAL;
      finder_.each(row, least_, [&](int64_t slot, T iou) BOXOPS_LAMBDA {
        const int32_t index = int32_t(slot);
        Column& column = columns_[index];
        const double net_cost = column.price - iou, distance = spent + net_cost;
        next_best = index == held ? next_best : lesser(net_cost, next_best);
        if (distance >= lesser(limit, column.distance) || column.place == kSettled) return;
        if (column.distance == HUGE_VAL) reached_[reached_count_++] = index;
        column.distance = distance, column.iou = iou, from_[index] = row;
        if (row_of_[index] == kUnpaired) {
          free_ = {limit = distance, index, false};
        } else {
          rise(index, column.place == kOutside ? heap_size_++ : column.place);
        }
      });
      if (held != kUnpaired) columns_[held].next_best = next_best;
    }
    if (heap_size_ == 0 || limit <= columns_[heap_[0]].distance)
      return {limit, free_.column, false};
    return {columns_[heap_[0]].distance, heap_[0], true};
  }

  BOXOPS_INLINE double settle(const Nearest& nearest) {
    remove_nearest();
    columns_[nearest.column].place = kSettled;
    return columns_[nearest.column].price - ious_[row_of_[nearest.column]];
  }

  void finish(const PathEnd& end) {
    pairing.shift_along(end, [&](int32_t index) {
      ious_[row_of_[index]] = columns_[index].iou;
      columns_[index].next_best = kUnknown;
    });
    for (; reached_count_ > 0; --reached_count_) {
      Column& column = columns_[reached_[reached_count_ - 1]];
      if (column.place == kSettled) column.price += end.price_rise(column.distance);
      column.distance = HUGE_VAL, column.place = kOutside;
    }
    heap_size_ = 0, free_ = kNoColumn;
  }

 private:
  static constexpr int32_t kOutside = -1, kSettled = -2;
  static constexpr double kUnknown = -HUGE_VAL;
  static constexpr Nearest kNoColumn{HUGE_VAL, kUnpaired, false};

  struct Column {
    double price;
    double distance;  // of the shortest path so far
    // No other column has a lower net cost for this one's row, since prices only rise. So a box
    // that overlaps all others is not looked up again by every search that reaches it.
    double next_best;
    T iou;          // of the shortest path's last step
    int32_t place;  // in the heap
  };

  // A binary heap of the taken columns that have been reached, nearest first.
  void put(int32_t column, int32_t place) { columns_[heap_[place] = column].place = place; }

  bool is_nearer(int32_t a, int32_t b) const { return columns_[a].distance < columns_[b].distance; }

  void rise(int32_t column, int32_t place) {
    for (; place > 0 && is_nearer(column, heap_[(place - 1) / 2]); place = (place - 1) / 2) {
      put(heap_[(place - 1) / 2], place);
    }
    put(column, place);
  }

  void remove_nearest() {
    const int32_t last = heap_[--heap_size_];
    int32_t place = 0;
    for (int64_t child = 1; child < heap_size_; place = int32_t(child), child = 2 * child + 1) {
      child += child + 1 < heap_size_ && is_nearer(heap_[child + 1], heap_[child]);
      put(heap_[child], place);
    }
    rise(last, place);
  }

  const Finder& finder_;
  const T least_;
  T* const ious_;
  Scratch<Column> columns_;
  Scratch<int32_t> row_of_, from_, reached_, heap_;
  int32_t reached_count_ = 0, heap_size_ = 0;
  Nearest free_ = kNoColumn;  // the nearest free column so far

 public:
  const Pairing pairing;
};

}  // namespace boxops::cpu::BOXOPS_TARGET
