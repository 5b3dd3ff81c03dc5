#include "evaluation/coco.h"

#include <unistd.h>
#include <yyjson.h>

#include <cmath>

#include "cpu/scratch.h"

namespace boxops::evaluation {
namespace {

constexpr size_t kLargestPiece = 16 << 20;  // yyjson reserves twelve times as much

std::string_view text_of(yyjson_val* value) {
  return {yyjson_get_str(value), yyjson_get_len(value)};
}

// Each of these returns whether the value has a form that it reads.

bool read_number(yyjson_val* value, double& number) {
  number = yyjson_get_num(value);
  return yyjson_is_num(value);
}

bool read_flag(yyjson_val* value, bool& flag) {
  flag = yyjson_is_true(value) || yyjson_get_num(value) != 0;
  return yyjson_is_num(value) || yyjson_is_bool(value) || yyjson_is_null(value);
}

bool read_box(yyjson_val* value, double* xywh) {
  if (yyjson_arr_size(value) != 4) return false;
  yyjson_arr_iter numbers = yyjson_arr_iter_with(value);
  for (int i = 0; i < 4; ++i) {
    if (!read_number(yyjson_arr_iter_next(&numbers), xywh[i])) return false;
  }
  return true;
}

bool read_id(yyjson_val* value, Numbering& numbering, int32_t& number) {
  const double real = yyjson_get_num(value);
  if (yyjson_is_str(value)) {
    number = numbering.number(std::string(text_of(value)));
  } else if (yyjson_is_int(value) && real < 0x1p63) {
    number = numbering.number(yyjson_get_sint(value));
  } else if (yyjson_is_real(value) && std::abs(real) < 0x1p53 && real == std::trunc(real)) {
    number = numbering.number(int64_t(real));
  } else {
    return false;
  }
  return true;
}

bool read_item(yyjson_val* item, bool scored, Piece& piece) {
  Annotation& row = piece.annotations.emplace_back(Annotation{-1, -1, {NAN}, NAN, false, false});
  yyjson_val* file_name = nullptr;
  size_t index, count;
  yyjson_val *key, *value;
  yyjson_obj_foreach(item, index, count, key, value) {
    const std::string_view name = text_of(key);
    bool understood = true;
    if (name == "image_id") {
      understood = row.image < 0 && read_id(value, piece.images, row.image);
    } else if (name == "category_id") {
      understood = row.label < 0 && read_id(value, piece.classes, row.label);
    } else if (name == "bbox") {
      understood = read_box(value, row.xywh);
    } else if (scored && name == "score") {
      understood = read_number(value, row.value);
    } else if (scored && name == "file_name") {
      file_name = value;
      understood = yyjson_is_str(value) || yyjson_is_null(value);
    } else if (!scored && name == "area") {
      if (!read_number(value, row.value)) row.value = NAN, understood = yyjson_is_null(value);
    } else if (!scored && name == "iscrowd") {
      understood = read_flag(value, row.crowd);
    } else if (!scored && name == "difficult") {
      understood = read_flag(value, row.difficult);
    }
    if (!understood) return false;
  }
  if (row.image < 0 || row.label < 0 || std::isnan(row.xywh[0])) return false;
  piece.file_names.resize(piece.images.ids.size());
  if (yyjson_get_len(file_name) > 0) piece.file_names[row.image] = text_of(file_name);
  return !scored || !std::isnan(row.value);
}

}  // namespace

bool Piece::read(int file, size_t offset, size_t bytes, bool is_first, bool is_last, bool scored) {
  if (bytes > kLargestPiece) return false;
  const size_t size = bytes + 2;
  cpu::Scratch<char> text(size + YYJSON_PADDING_SIZE);
  text[0] = is_first ? ' ' : '[';
  text[size - 1] = is_last ? ' ' : ']';
  if (pread(file, text + 1, bytes, off_t(offset)) != ssize_t(bytes)) return false;

  const size_t room = yyjson_read_max_memory_usage(size, YYJSON_READ_INSITU);
  cpu::Scratch<char> memory(room);
  yyjson_alc pool;
  yyjson_alc_pool_init(&pool, memory, room);
  yyjson_val* items =
      yyjson_doc_get_root(yyjson_read_opts(text, size, YYJSON_READ_INSITU, &pool, nullptr));

  annotations.clear();
  images = classes = {};
  file_names.clear();
  size_t index, count;
  yyjson_val* item;
  yyjson_arr_foreach(items, index, count, item) {
    if (!read_item(item, scored, *this)) return false;
  }
  return yyjson_is_arr(items);
}

}  // namespace boxops::evaluation
