// Turns a JSON list of COCO annotations or results into columns. yyjson does the parsing.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <variant>
#include <vector>

namespace boxops::evaluation {

using Id = std::variant<int64_t, std::string>;

// Numbers ids by their first appearance.
class Numbering {
 public:
  std::vector<Id> ids;

  int32_t number(const Id& id) {
    if (!ids.empty() && id == ids.back()) return int32_t(ids.size() - 1);  // as an image's often is
    const auto [entry, is_new] = numbers_.try_emplace(id, int32_t(ids.size()));
    if (is_new) ids.push_back(id);
    return entry->second;
  }

 private:
  std::unordered_map<Id, int32_t> numbers_;
};

struct Annotation {
  int32_t image, label;
  double xywh[4];
  double value;  // a result's score, or a truth's area or NaN
  bool crowd, difficult;
};

// No annotation is shorter.
constexpr int64_t kLeastAnnotationBytes =
    std::string_view(R"({"image_id":0,"category_id":0,"bbox":[0,0,0,0]})").size();

struct Piece {
  std::vector<Annotation> annotations;
  Numbering images, classes;
  std::vector<std::string> file_names;  // by image; empty if the results have none

  // Reads some whole items from an open file. The first and last of a list come with its brackets.
  // Returns false for a mistake, and for a rare spelling such as a number in quotes.
  bool read(int file, size_t offset, size_t bytes, bool is_first, bool is_last, bool scored);
};

}  // namespace boxops::evaluation
