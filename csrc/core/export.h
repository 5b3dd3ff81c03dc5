#pragma once

// Marks what the front ends call in the core library. All else in it is hidden.
#define BOXOPS_EXPORT __attribute__((visibility("default")))
