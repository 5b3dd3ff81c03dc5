#include "api/names.h"

#include <algorithm>
#include <array>

namespace boxops::api {
namespace {

struct MetricFacts {
  Text name;
  unsigned uses;
  bool rotated;
};

// `kMetrics`, in a form that a loop can go through.
constexpr auto kMetricFacts = std::apply(
    []<class... Metric>(const MetricRow<Metric>&... rows) {
      return std::array{MetricFacts{rows.name, rows.uses, Metric::kRotated}...};
    },
    kMetrics);

template <class Accepts>
std::vector<Text> names_where(Accepts accepts) {
  std::vector<Text> names;
  for (const MetricFacts& metric : kMetricFacts) {
    if (accepts(metric) && !std::ranges::count(names, metric.name)) names.push_back(metric.name);
  }
  return names;
}

}  // namespace

void refuse_choice(const char* name, const std::vector<Text>& choices, Text got, Text condition) {
  std::string accepted = "be ";
  for (size_t i = 0; i < choices.size(); ++i) {
    (accepted += i == 0                    ? "'"
                 : i + 1 == choices.size() ? " or '"
                                           : ", '")
        .append(choices[i]) += "'";
  }
  refuse(name, accepted.append(condition), "'" + std::string(got) + "'");
}

const FormatRow& parse_format(Text fmt, Formats accepted) {
  const auto accepts = [=](const FormatRow& row) {
    return accepted == Formats::any || !row.rotated;
  };
  for (const FormatRow& row : kFormats) {
    if (row.name == fmt && accepts(row)) return row;
  }
  std::vector<Text> names;
  for (const FormatRow& row : kFormats) {
    if (accepts(row)) names.push_back(row.name);
  }
  refuse_choice("fmt", names, fmt);
}

Formula parse_formula(Text metric, Use use, const FormatRow& format, bool wide) {
  const auto accepts = [&](const MetricFacts& facts) {
    return facts.uses & use && facts.rotated == format.rotated;
  };
  for (size_t row = 0; row < kMetricFacts.size(); ++row) {
    if (kMetricFacts[row].name == metric && accepts(kMetricFacts[row])) {
      return {uint8_t(row), wide || format.rotated};
    }
  }
  refuse_choice("metric", names_where(accepts), metric,
                format.rotated ? " for rotated boxes" : " for axis-aligned boxes");
}

std::vector<Text> metric_names(Use use) {
  return names_where([=](const MetricFacts& facts) { return facts.uses & use; });
}

}  // namespace boxops::api
