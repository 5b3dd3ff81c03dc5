// What `Suppressor` notes down for merge_boxes. A box's leader is the best kept box that suppresses
// it, or the box itself if it is kept. Ids must rise with rank: the least id is then the best box,
// and suppressors may be found in any order.
#pragma once

#include "cpu/scratch.h"
#include "cpu/simd.h"

namespace boxops::cpu::BOXOPS_TARGET {

// For one group of `count` boxes, which are tested in vectors of `T`.
template <class T>
class Leaders {
 public:
  using Ids = Vec<IntegerLike<T>>;
  static constexpr uint32_t kNone = INT32_MAX;

  // `leaders[id]` must be `kNone` for each of the boxes.
  Leaders(uint32_t* leaders, int64_t count)
      : leaders_(leaders), by_slot_(divide_up(count, kLanes<T>)), ids_(count) {}

  static BOXOPS_INLINE Ids none() { return Ids{} + kNone; }

  // The leaders so far, given that the kept box `id` suppresses the lanes that are `hit`.
  static BOXOPS_INLINE Ids improved(Ids so_far, Ids hit, uint32_t id) {
    return hit ? lesser(so_far, Ids{} + IntegerLike<T>(id)) : so_far;
  }

  BOXOPS_INLINE void set(uint32_t id, uint32_t leader) { leaders_[id] = leader; }

  // While boxes sit in an index, their leaders are kept by slot, a vector at a time.
  template <class IdIn>
  void enter_index(int64_t slots, IdIn id_in) {
    slots_ = slots;
    for (int64_t slot = 0; slot < slots; ++slot) ids_[slot] = id_in(slot);
    for (int64_t v = 0; v * kLanes<T> < slots; ++v) by_slot_[v] = none();
  }

  BOXOPS_INLINE void hit_slots(uint32_t first, Ids hit, uint32_t id) {
    by_slot_[first / kLanes<T>] = improved(by_slot_[first / kLanes<T>], hit, id);
  }

  // Call it once the `Suppressor` has run.
  void finish() {
    for (uint64_t slot = 0; slot < uint64_t(slots_); ++slot) {
      uint32_t& leader = leaders_[ids_[slot]];
      leader = lesser(leader, uint32_t(by_slot_[slot / kLanes<T>][slot % kLanes<T>]));
    }
  }

 private:
  uint32_t* const leaders_;
  Scratch<Ids> by_slot_;
  Scratch<uint32_t> ids_;
  int64_t slots_ = 0;
};

}  // namespace boxops::cpu::BOXOPS_TARGET
