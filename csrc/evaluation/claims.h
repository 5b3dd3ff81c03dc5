// What matching hands to accumulation.
#pragma once

#include "evaluation/evaluate.h"

namespace boxops::evaluation {

using Thresholds = uint64_t;  // a set of them
using Ranges = uint8_t;       // a set of area ranges

// What a detection found, for one area range.
struct Claim {
  Thresholds hit, ignored;  // a truth that counts, and one that does not
};

// All that accumulation needs of a detection.
struct Verdict {
  int32_t row;    // of its class's claims, or -1 if it found nothing
  Ranges ranges;  // where it is a false positive if it found nothing
};

inline Ranges ranges_of(double area, const Rules& rules) {
  Ranges ranges = 0;
  for (int i = 0; i < rules.ranges(); ++i) {
    ranges |= (int(area >= rules.area_ranges[2 * i]) & (area <= rules.area_ranges[2 * i + 1])) << i;
  }
  return ranges;
}

}  // namespace boxops::evaluation
