// From the name of a format, a metric or a method to what the kernels take.
#pragma once

#include <string_view>
#include <vector>

#include "api/arguments.h"
#include "core/export.h"

namespace boxops::api {

struct FormatRow {
  std::string_view name;
  Format format;
  int numbers = numbers_in(format);  // of each box
  bool rotated = numbers > 4;
};

inline constexpr FormatRow kFormats[]{
    {"xyxy", Format::xyxy},       {"xywh", Format::xywh},   {"cxcywh", Format::cxcywh},
    {"cxcywhr", Format::cxcywhr}, {"xywhr", Format::xywhr}, {"xyxyxyxy", Format::xyxyxyxy},
};

enum class Formats { upright, any };

const FormatRow& parse_format(Text fmt, Formats accepted);

// The metric of that name for boxes of this format, from `kMetrics`.
Formula parse_formula(Text metric, Use use, const FormatRow& format, bool wide);

// Of the metrics that have this use, for any kind of box.
BOXOPS_EXPORT std::vector<Text> metric_names(Use use);

// Throws "<name> must be 'a', 'b' or 'c'<condition>, got '<got>'".
[[noreturn]] void refuse_choice(const char* name, const std::vector<Text>& choices, Text got,
                                Text condition = "");

template <class Value>
Value parse_choice(const char* name, Text text,
                   std::initializer_list<std::pair<Text, Value>> choices) {
  for (const auto& [choice, value] : choices) {
    if (choice == text) return value;
  }
  std::vector<Text> names;
  for (const auto& choice : choices) names.push_back(choice.first);
  refuse_choice(name, names, text);
}

}  // namespace boxops::api
