// The one-to-one pairing with the largest total IoU, by shortest augmenting paths. Rows are the
// boxes that choose, and columns the boxes in the tree. A row's pairs are looked up when they are
// needed, so memory follows the boxes and time the pairs that overlap.
//
// Each column has a price, and a row's profit from it is their IoU less that price. Every row holds
// a column that gives it the greatest profit, or none if no profit is positive, and free columns
// have the price 0. A pairing with these properties is optimal, and `add` keeps them.
#pragma once

#include "cpu/bounds_tree.h"

namespace boxops::cpu::BOXOPS_TARGET {

// A box of the other side, or -1 and an IoU of 0.
struct Choice {
  double iou;
  int32_t box;
};

template <class T>
class OptimalPairs {
 public:
  OptimalPairs(const BoundsTree<T>& tree, const Box<T>* rows, Choice* choices, int64_t columns,
               T least)
      : tree_(tree),
        rows_(rows),
        choices_(choices),
        least_(least),
        columns_(columns),
        reached_(columns),
        heap_(columns) {
    for (int64_t i = 0; i < columns; ++i) columns_[i] = {0, HUGE_VAL, 0, -1, -1, kOutside};
  }

  // Pairs one more row, moving others along where that pays. Its choice must be its best column.
  void add(int32_t start) {
    if (Column& best = columns_[choices_[start].box]; best.owner < 0) {
      best.owner = start;
      return;
    }
    choices_[start] = {0, -1};
    // Dijkstra's search. A path's length is the total IoU that it loses, with prices counted in.
    end_ = {0, -1, start};
    scan(start, 0);
    while (heap_size_ > 0 && columns_[heap_[0]].distance < end_.distance) {
      const Column& column = columns_[pop()];
      const double without = column.distance + (choices_[column.owner].iou - column.price);
      if (without < end_.distance) end_ = {without, -1, column.owner};
      scan(column.owner, without);
    }

    int32_t column = end_.column;
    if (column < 0) {
      column = choices_[end_.row].box;
      choices_[end_.row] = {0, -1};
    }
    while (column >= 0) {
      const int32_t row = columns_[column].owner = columns_[column].from;
      const int32_t given_up = choices_[row].box;
      choices_[row] = {columns_[column].iou, column};
      column = given_up;
    }
    for (; reached_count_ > 0; --reached_count_) {
      Column& seen = columns_[reached_[reached_count_ - 1]];
      if (seen.place == kSettled) seen.price += positive_part(end_.distance - seen.distance);
      seen.distance = HUGE_VAL, seen.place = kOutside;
    }
    heap_size_ = 0;
  }

 private:
  static constexpr int32_t kOutside = -1, kSettled = -2;

  struct Column {
    double price;
    double distance, iou;  // of the shortest path so far, and of its last step
    int32_t from;          // the row of that step
    int32_t owner;
    int32_t place;  // in the heap
  };

  // The shortest whole path so far. It ends in a free column, or else leaves `row` without one.
  struct End {
    double distance;
    int32_t column, row;
  };

  // Tries each column of a row that is at the distance `without` once it has given up its own.
  void scan(int32_t row, double without) {
    tree_.each(rows_[row], least_, [&](int64_t slot, T iou) BOXOPS_LAMBDA {
      const int32_t index = tree_.box_in(slot);
      Column& column = columns_[index];
      const double distance = without - (iou - column.price);
      if (distance >= lesser(end_.distance, column.distance) || column.place == kSettled) return;
      if (column.distance == HUGE_VAL) reached_[reached_count_++] = index;
      column.distance = distance, column.iou = iou, column.from = row;
      if (column.owner < 0) {
        end_ = {distance, index, row};
      } else {
        rise(index, column.place == kOutside ? heap_size_++ : column.place);
      }
    });
  }

  // A binary heap of taken columns, nearest first.
  void put(int32_t column, int32_t place) { columns_[heap_[place] = column].place = place; }

  bool is_nearer(int32_t a, int32_t b) const { return columns_[a].distance < columns_[b].distance; }

  void rise(int32_t column, int32_t place) {
    for (; place > 0 && is_nearer(column, heap_[(place - 1) / 2]); place = (place - 1) / 2) {
      put(heap_[(place - 1) / 2], place);
    }
    put(column, place);
  }

  int32_t pop() {
    const int32_t nearest = heap_[0], last = heap_[--heap_size_];
    int32_t place = 0;
    for (int64_t child = 1; child < heap_size_; place = int32_t(child), child = 2 * child + 1) {
      child += child + 1 < heap_size_ && is_nearer(heap_[child + 1], heap_[child]);
      put(heap_[child], place);
    }
    rise(last, place);
    columns_[nearest].place = kSettled;
    return nearest;
  }

  const BoundsTree<T>& tree_;
  const Box<T>* const rows_;
  Choice* const choices_;
  const T least_;
  Scratch<Column> columns_;
  Scratch<int32_t> reached_, heap_;
  int32_t reached_count_ = 0, heap_size_ = 0;
  End end_{};
};

}  // namespace boxops::cpu::BOXOPS_TARGET
