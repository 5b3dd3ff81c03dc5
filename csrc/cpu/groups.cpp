#include "cpu/groups.h"

#include "cpu/sort.h"

namespace boxops::cpu::BOXOPS_TARGET {
namespace {

// The usual case, at half the cost of sorting: each label is its own bucket. Returns 0 if one is
// not a byte.
template <class Label>
int64_t group_bytes(const Label* labels, int64_t stride, const uint32_t* order, int64_t count,
                    uint32_t* ranks, uint32_t* starts) {
  Scratch<uint8_t> bytes(count);
  uint32_t next[256] = {};
  uint64_t seen = 0;
  for (int64_t rank = 0; rank < count; ++rank) {
    const uint64_t label = labels[order[rank] * stride];
    ++next[bytes[rank] = uint8_t(label)];
    seen |= label;
  }
  if (seen > 255) return 0;
  int64_t groups = 0;
  for (uint32_t label = 0, total = 0; label <= seen; ++label) {
    const uint32_t size = next[label];
    starts[groups] = next[label] = total;
    total += size;
    groups += size > 0;
  }
  starts[groups] = uint32_t(count);
  scatter(
      count, [&](int64_t rank) { return next[bytes[rank]]++; },
      [=](int64_t rank, uint32_t place) { ranks[place] = uint32_t(rank); });
  return groups;
}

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
    const int64_t groups = group_bytes(values, labels.stride, order, count, ranks, starts);
    return groups ? groups : group<uint32_t>(values, labels.stride, order, count, ranks, starts);
  });
}

}  // namespace boxops::cpu::BOXOPS_TARGET
