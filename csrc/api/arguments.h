// Argument checks, once for all front ends and devices. Each throws std::invalid_argument, which
// reaches Python as a ValueError that names the argument, what it was and what is accepted.
#pragma once

#include <vector>

#include "api/ops.h"
#include "core/problems.h"

namespace boxops::api {

struct FormatRow;

std::string describe(double number);

[[noreturn]] void refuse_shape(const View& view, const std::string& accepted);

// `names` stand for the sizes, which the arguments before this one have fixed.
void check_shape(const View& view, const std::string& names, const std::vector<int64_t>& sizes);

double finite_and_not_negative(const char* name, double value);
void check_fraction(const char* name, double value);
void check_not_negative(const char* name, int64_t value);
void check_candidate_count(const char* name, int64_t count);

// `limit` if `value` is None or larger.
int64_t optional_limit(const char* name, Limit value, int64_t limit);

// The boxes along the last two dimensions. `leading` names all dimensions but the last: one letter,
// or any number of them if it starts with "...". A flat, empty `boxes` becomes a matrix of no rows.
BoxView box_view(View& boxes, const FormatRow& format, Text leading);

Array number_array(const View& view);
Array floating_array(const View& view);
Array integer_array(const View& view);

// Checks that `view` has one number for each of `count` boxes.
Column column(const View& view, Array values, int64_t count);

// Broadcasts all but the last two dimensions, and puts the resulting sizes in front of `shape`.
Batch broadcast_batch(const View& first, const View& second, std::vector<int64_t>& shape);

}  // namespace boxops::api
