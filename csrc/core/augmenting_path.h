// The least-cost pairing of rows with columns, by shortest augmenting paths. This is the logic that
// all solvers share. Each supplies a `Search`, which knows where the costs are: in a matrix on the
// CPU, in one on a GPU, or in a tree of boxes.
//
// Each column has a price, and a row's net cost for it is their cost plus that price. Every paired
// row holds a column of its least net cost, and free columns have the price 0. Such a pairing is
// the cheapest for its rows, and `add_row` keeps it so.
#pragma once

#include "core/arithmetic.h"

namespace boxops {

constexpr int32_t kUnpaired = -1;

// The column that a search looks at next. Its distance is what the shortest path to it adds to the
// total, plus its price.
struct Nearest {
  double distance;
  int32_t column;
  bool taken;
};

// A path ends in a free column, or else in a row that is left without one.
struct PathEnd {
  double distance;
  int32_t column, row;  // one of them is `kUnpaired`

  // How much dearer a column gets that was settled at a shorter distance.
  BOXOPS_INLINE double price_rise(double settled) const {
    return positive_part(distance - settled);
  }
};

// The arrays of a pairing, in its solver's memory.
struct Pairing {
  int32_t* column_of;  // for each row
  int32_t* row_of;     // for each column
  int32_t* from;       // for each column that a search has reached, the row before it on its path

  // Moves each row of a path to its next column, and calls `paired(column)`.
  template <class Paired>
  BOXOPS_INLINE void shift_along(const PathEnd& end, Paired paired) const {
    int32_t column = end.column;
    if (column == kUnpaired) {
      column = column_of[end.row];
      column_of[end.row] = kUnpaired;
    }
    while (column != kUnpaired) {
      const int32_t row = row_of[column] = from[column], given_up = column_of[row];
      column_of[row] = column;
      paired(column);
      column = given_up;
    }
  }
};

// Pairs one more row by Dijkstra's search, and moves others along where that pays. A row without a
// column costs `max_cost`, so no pair that costs as much is ever made. If that is infinite, a row
// goes without only when no path reaches a free column. Each step settles another column, so the
// search ends whatever the costs are. A `Search` has
//   pairing
//   scan(row, spent, limit)  offers each unsettled column the distance `spent + net_cost`, which it
//                            takes if that is less than it has. Returns the nearest. If none is
//                            nearer than `limit`, it may return that distance with no column
//   settle(nearest)          keeps a taken column out of further scans, and returns the net cost
//                            that its row has for it
//   finish(end)              raises the settled columns' prices, and shifts the pairing
template <class Search>
BOXOPS_INLINE void add_row(Search& search, int32_t start, double max_cost) {
  // `spent` is what a path adds to the total up to where `row` has given up its column.
  double spent = 0, least_spent = 0, farthest = -HUGE_VAL;
  for (int32_t row = start, loser = start;;) {
    const double limit = least_spent + max_cost;
    const Nearest nearest = search.scan(row, spent, limit);
    if (!(nearest.distance < limit)) {
      // Prices may rise as for any distance from `farthest` to `limit`. The most keeps later
      // searches short, but with no column left to reach it may dwarf the costs and blur them.
      return search.finish({nearest.distance < HUGE_VAL ? limit : farthest, kUnpaired, loser});
    }
    if (!nearest.taken) return search.finish({nearest.distance, nearest.column, kUnpaired});
    farthest = nearest.distance;
    row = search.pairing.row_of[nearest.column];
    spent = nearest.distance - search.settle(nearest);
    if (spent < least_spent) least_spent = spent, loser = row;
  }
}

}  // namespace boxops
