// Stable sorts of (key, index) items. They sort by radix on only as many leading bits of the keys'
// range as tell most items apart, and return to the few runs that those bits leave unsorted.
#pragma once

#include "cpu/scratch.h"
#include "cpu/simd.h"
#include "cpu/tuning.h"

namespace boxops::cpu::BOXOPS_TARGET {

template <class Key>
struct Item {
  Key key;
  uint32_t index;
};

// The leading bits of a key, within the range of the keys being sorted.
template <class Key>
struct Leading {
  Key smallest;
  int shift;

  BOXOPS_INLINE Key operator()(const Item<Key>& item) const {
    return (item.key - smallest) >> shift;
  }
};

// An item's place is the number of items before it. Quadratic, but in vectors and with no branch.
template <class Key>
void sort_by_counting(Item<Key>* items, int64_t count) {
  using Signed = std::make_signed_t<Key>;
  constexpr int kStep = kLanes<Signed>;
  Item<Key> copy[tuning::kCountingSortItems];
  Signed keys[tuning::kCountingSortItems + kStep];
  for (int64_t i = 0; i < count; ++i) {
    copy[i] = items[i];
    keys[i] = Signed(items[i].key ^ kTopBit<Key>);
  }
  store(keys + count, Vec<Signed>{});
  Vec<Signed> lane;
  for (int i = 0; i < kStep; ++i) lane[i] = i;
  for (int64_t first = 0; first < count; first += kStep) {
    const int64_t last = lesser(first + kStep, count);
    const auto own = load<Vec<Signed>>(keys + first);
    auto place = splat(Signed(first));  // a true comparison is -1
    for (int64_t i = 0; i < first; ++i) place += splat(keys[i]) > own;
    for (int64_t i = first; i < last; ++i) place -= (own == keys[i]) & (lane > Signed(i - first));
    for (int64_t i = first; i < count; ++i) place -= own > keys[i];
    for (int64_t i = first; i < last; ++i) items[place[i - first]] = copy[i];
  }
}

// Calls `move(i, take_place(i))` for each i. A few places come before their moves, or each count
// would wait for the last move's address.
template <class TakePlace, class Move>
BOXOPS_INLINE void scatter(int64_t count, TakePlace take_place, Move move) {
  constexpr int kRun = 8;
  int64_t i = 0;
  for (; i + kRun <= count; i += kRun) {
    uint32_t places[kRun];
    for (int j = 0; j < kRun; ++j) places[j] = take_place(i + j);
    for (int j = 0; j < kRun; ++j) move(i + j, places[j]);
  }
  for (; i < count; ++i) move(i, take_place(i));
}

template <int kPasses, class Key>
void radix_passes(Item<Key>* items, int64_t count, const Leading<Key> leading, const int digit) {
  const uint32_t buckets = 1u << digit, mask = buckets - 1;
  uint32_t starts[kPasses][1 << tuning::kDigitBits];
  for (auto& pass : starts) memset(pass, 0, buckets * sizeof(uint32_t));
  Scratch<Item<Key>> spare(count);
  // An odd number of passes starts from the copy, and so ends in place.
  Item<Key>*from = kPasses % 2 ? spare.data() : items, *to = kPasses % 2 ? items : spare.data();
  for (int64_t i = 0; i < count; ++i) {
    const Item<Key> item = load<Item<Key>>(items + i);
    for (int pass = 0; pass < kPasses; ++pass) ++starts[pass][leading(item) >> pass * digit & mask];
    if (kPasses % 2) store(from + i, item);
  }
  uint32_t totals[kPasses] = {};
  for (uint32_t bucket = 0; bucket < buckets; ++bucket) {
    for (int pass = 0; pass < kPasses; ++pass) {
      const uint32_t size = starts[pass][bucket];
      starts[pass][bucket] = totals[pass];
      totals[pass] += size;
    }
  }
  for (int pass = 0; pass < kPasses; ++pass) {
    const Leading<Key> rest{leading.smallest, leading.shift + pass * digit};
    scatter(
        count, [&](int64_t i) { return starts[pass][rest(from[i]) & mask]++; },
        [=](int64_t i, uint32_t place) { memcpy(to + place, from + i, sizeof(Item<Key>)); });
    Item<Key>* const sorted = to;
    to = from;
    from = sorted;
  }
}

// Sorts by at most `wanted` leading bits, and returns which those were.
template <class Key>
Leading<Key> sort_by_leading_bits(Item<Key>* items, int64_t count, int wanted) {
  Key smallest = ~Key(0), largest = 0;
  for (int64_t i = 0; i < count; ++i) {
    smallest = lesser(smallest, items[i].key);
    largest = greater(largest, items[i].key);
  }
  const int range = bit_width(largest - smallest);
  const int used = lesser(range, lesser(wanted, 3 * tuning::kDigitBits));
  const Leading<Key> leading{smallest, range - used};
  const int passes = int(divide_up(used, tuning::kDigitBits));
  if (passes == 1) radix_passes<1>(items, count, leading, used);
  if (passes == 2) radix_passes<2>(items, count, leading, (used + 1) / 2);
  if (passes == 3) radix_passes<3>(items, count, leading, (used + 2) / 3);
  return leading;
}

// Calls `refine(run, length)` on the run of items that share their leading bits with `items[i]`,
// and returns where that run ends.
template <class Key, class Refine>
int64_t refine_run(Item<Key>* items, int64_t count, Leading<Key> leading, int64_t i,
                   Refine refine) {
  int64_t begin = i, end = i + 1;
  while (begin > 0 && leading(items[begin - 1]) == leading(items[i])) --begin;
  while (end < count && leading(items[end]) == leading(items[i])) ++end;
  refine(items + begin, end - begin);
  return end;
}

template <class Key>
void sort(Item<Key>* items, int64_t count) {
  if (count <= 4) {
    for (int64_t i = 1; i < count; ++i) {
      const Item<Key> item = items[i];
      int64_t place = i;
      for (; place > 0 && items[place - 1].key > item.key; --place) items[place] = items[place - 1];
      items[place] = item;
    }
    return;
  }
  if (count <= tuning::kCountingSortItems) return sort_by_counting(items, count);
  constexpr int kTwoPasses = 2 * tuning::kDigitBits;
  const int wanted = count < 60'000 ? lesser(bit_width(count) + 7, kTwoPasses) : 64;
  const Leading<Key> leading = sort_by_leading_bits(items, count, wanted);
  if (leading.shift == 0) return;
  for (int64_t i = 1; i < count; ++i) {
    if (items[i].key < items[i - 1].key) i = refine_run(items, count, leading, i, sort<Key>);
  }
}

// Leaves each item within about `slack` places of where `sort` would put it.
template <class Key>
void sort_roughly(Item<Key>* items, int64_t count, int64_t slack) {
  if (count <= slack) return;
  const int wanted = lesser(bit_width(count / slack) + 4, tuning::kDigitBits);
  const Leading<Key> leading = sort_by_leading_bits(items, count, wanted);
  if (leading.shift == 0) return;
  for (int64_t i = slack; i < count; i += slack) {
    if (leading(items[i]) != leading(items[i - slack])) continue;
    i = refine_run(items, count, leading, i,
                   [=](Item<Key>* run, int64_t length) { sort_roughly(run, length, slack); });
  }
}

}  // namespace boxops::cpu::BOXOPS_TARGET
