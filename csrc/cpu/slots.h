// Where ranked boxes sit in an index, and which of them comes next.
#pragma once

#include "cpu/index.h"
#include "cpu/parallel.h"

namespace boxops::cpu::BOXOPS_TARGET {

class Slots {
 public:
  // `centre_of(box)` is asked only of more boxes than one leaf takes; fewer keep their order.
  template <class CentreOf>
  Slots(int64_t count, CentreOf centre_of, int threads)
      : count_(count),
        moved_(count > tuning::kOneLeafBoxes),
        box_in_(moved_ ? count : 0),
        slot_of_(moved_ ? count : 0) {
    if (!moved_) return;
    Scratch<Point> centres(count);
    each_box(count, threads, [&](int64_t box) { centres[box] = centre_of(box); });
    lay_out(centres, count, tuning::kLeafBoxes, box_in_, threads);
    each_box(count, threads, [&](int64_t slot) { slot_of_[box_in_[slot]] = uint32_t(slot); });
  }

  BOXOPS_INLINE int64_t box_in(int64_t slot) const { return moved_ ? box_in_[slot] : slot; }

  bool all_taken() const { return next_ >= count_; }

  // Removes from the index the best boxes that it has left, up to a batch. Writes their ranks and
  // returns their number.
  BOXOPS_INLINE int take_batch(Index& index, uint32_t* boxes) {
    int size = 0;
    int64_t next = next_;
    if (moved_) {
      for (; next < count_ && size < tuning::kBatch; ++next) {
        boxes[size] = uint32_t(next);
        size += index.present(slot_of_[next]) >> slot_of_[next] % 64 & 1;
      }
      for (int i = 0; i < size; ++i) index.remove(slot_of_[boxes[i]], 1);
    } else {
      for (; next < count_; next += 64) {
        uint64_t word = index.present(next);
        for (; word && size < tuning::kBatch; word &= word - 1)
          boxes[size++] = next + lowest_bit(word);
        index.remove(next, ~word);
        if (word) break;
      }
    }
    next_ = next;
    return size;
  }

 private:
  const int64_t count_;
  const bool moved_;
  Scratch<uint32_t> box_in_, slot_of_;
  int64_t next_ = 0;
};

}  // namespace boxops::cpu::BOXOPS_TARGET
