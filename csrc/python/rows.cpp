// The columns of texts whose lines are a label and some numbers.
#include <pybind11/stl.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <unordered_map>

#include "python/evaluation.h"

namespace boxops::python {
namespace {

bool is_gap(char c) { return c == ' ' || c == '\t'; }

std::string_view trimmed(std::string_view text) {
  while (!text.empty() && is_gap(text.back())) text.remove_suffix(1);
  return text;
}

// Takes a finite number, and the gap before it, off the end of the line.
bool take_number(std::string_view& line, double& number) {
  const size_t start = line.rend() - std::find_if(line.rbegin(), line.rend(), is_gap);
  const char* const last = line.data() + line.size();
  const auto [end, error] = std::from_chars(line.data() + start, last, number);
  line = trimmed(line.substr(0, start));
  return error == std::errc() && end == last && std::isfinite(number);
}

// Returns each text's number of rows, the distinct labels, and each row's label and `width`
// numbers; or None if a line is neither blank nor such a row.
py::object read_rows(const std::vector<std::string_view>& texts, size_t width) {
  std::vector<int64_t> counts;
  std::vector<std::string_view> labels;
  std::unordered_map<std::string_view, int32_t> label_numbers;
  std::vector<int32_t> rows;
  std::vector<double> numbers;
  for (std::string_view text : texts) {
    counts.push_back(0);
    while (!text.empty()) {
      const size_t length =
          std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; }) - text.begin();
      std::string_view line = trimmed(text.substr(0, length));
      text.remove_prefix(std::min(length + 1, text.size()));
      if (line.empty()) continue;
      numbers.resize(numbers.size() + width);
      for (size_t i = 1; i <= width; ++i) {
        if (!take_number(line, numbers[numbers.size() - i]) || line.empty()) return py::none();
      }
      const auto [entry, is_new] = label_numbers.try_emplace(line, int32_t(labels.size()));
      if (is_new) labels.push_back(line);
      rows.push_back(entry->second);
      ++counts.back();
    }
  }
  return py::make_tuple(counts, labels, copy_of(rows), copy_of(numbers));
}

}  // namespace

void bind_rows(py::module_& module) { module.def("read_rows", read_rows); }

}  // namespace boxops::python
