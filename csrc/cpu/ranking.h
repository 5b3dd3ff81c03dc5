// Ranks only as many candidates as a capped output needs.
#pragma once

#include "cpu/sort.h"

namespace boxops::cpu::BOXOPS_TARGET {

// Collects the best of the candidates offered to it, in bounded room. When it fills up, it drops
// the worse half and refuses such keys from then on. What it holds is always a prefix of the full
// order: unless they come by rising index, equal keys stay or go together.
template <class Key>
class Shortlist {
 public:
  // `in_order`: whether the candidates will be offered by rising index.
  Shortlist(int64_t room, bool in_order) : items_(room + 1), room_(room), in_order_(in_order) {}

  BOXOPS_INLINE void offer(Key key, uint32_t index) {
    items_[count_] = {key, index};
    count_ += key <= worst_;
    if (count_ > room_) halve();
  }

  // Takes in the list of some later candidates.
  void merge(const Item<Key>* items, int64_t count, Key worst) {
    if (worst < worst_) {
      worst_ = worst;
      int64_t left = 0;
      for (int64_t i = 0; i < count_; ++i) {
        items_[left] = items_[i];
        left += items_[i].key <= worst;
      }
      count_ = left;
    }
    for (int64_t i = 0; i < count; ++i) offer(items[i].key, items[i].index);
  }

  // Offers what is known to fit.
  BOXOPS_INLINE Item<Key>* claim(int64_t count) {
    count_ = count;
    return items_;
  }

  // Whether nothing was dropped.
  bool complete() const { return worst_ == ~Key(0); }
  // No key above this is accepted.
  Key worst() const { return worst_; }
  int64_t count() const { return count_; }
  const Item<Key>* items() const { return items_; }

  // Writes the indices of what it holds, by key and then by index. Call it once, at the end.
  void rank(uint32_t* order) {
    sort<Key>(items_, count_);
    for (int64_t i = 0; i < count_; ++i) order[i] = items_[i].index;
    if (in_order_) return;
    for (int64_t i = 1; i < count_; ++i) {
      if (items_[i].key != items_[i - 1].key || order[i] > order[i - 1]) continue;
      i = refine_run<Key>(items_, count_, {0, 0}, i, [&](Item<Key>* ties, int64_t length) {
        for (int64_t j = 0; j < length; ++j) ties[j].key = ties[j].index;
        sort(ties, length);
        for (int64_t j = 0; j < length; ++j) order[ties - items_ + j] = ties[j].index;
      });
    }
  }

 private:
  void halve() {
    sort<Key>(items_, count_);
    count_ /= 2;
    worst_ = items_[count_].key - 1;  // no score has the key 0
    while (!in_order_ && count_ > 0 && items_[count_ - 1].key > worst_) --count_;
  }

  Scratch<Item<Key>> items_;
  const int64_t room_;
  const bool in_order_;
  int64_t count_ = 0;
  Key worst_ = ~Key(0);
};

// Calls `attempt(room)` with ever more room until it returns true, which it must once the room
// reaches `candidates`.
template <class Attempt>
void with_growing_room(int64_t candidates, int64_t max_output, Attempt attempt) {
  int64_t room = 2 * (lesser(max_output, candidates) * tuning::kCandidatesPerOutput +
                      tuning::kLeastCandidates);
  while (!attempt(2 * room < candidates ? room : candidates)) room *= tuning::kRetryGrowth;
}

}  // namespace boxops::cpu::BOXOPS_TARGET
