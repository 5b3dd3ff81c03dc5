#include "cpu/groups.h"

#include "cpu/sort.h"

namespace boxops::cpu::BOXOPS_TARGET {
namespace {

template <class Key, class Label>
int64_t group(const Label* labels, int64_t stride, const uint32_t* order, int64_t count,
              uint32_t* ranks, uint32_t* starts) {
  Scratch<Item<Key>> items(count);
  // Measured from the first label, so that small labels of either sign are close together.
  const uint64_t origin = uint64_t(labels[order[0] * stride]) - (uint64_t(1) << 31);
  uint64_t seen = 0;
  for (int64_t rank = 0; rank < count; ++rank) {
    const uint64_t key = uint64_t(labels[order[rank] * stride]) - origin;
    items[rank] = {Key(key), uint32_t(rank)};
    seen |= key;
  }
  if (seen != Key(seen)) return group<uint64_t>(labels, stride, order, count, ranks, starts);
  sort<Key>(items, count);
  int64_t groups = 0;
  Key last = ~items[0].key;
  for (int64_t i = 0; i < count; ++i) {
    ranks[i] = items[i].index;
    starts[groups] = uint32_t(i);
    groups += items[i].key != last;
    last = items[i].key;
  }
  starts[groups] = uint32_t(count);
  return groups;
}

}  // namespace

int64_t group_by_label(const Column& labels, const uint32_t* order, int64_t count, uint32_t* ranks,
                       uint32_t* starts) {
  return with_integers(labels.values, [&](const auto* values) {
    return group<uint32_t>(values, labels.stride, order, count, ranks, starts);
  });
}

}  // namespace boxops::cpu::BOXOPS_TARGET
