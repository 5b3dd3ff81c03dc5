#pragma once

// Marks what the front ends call in the core library. All else in it is hidden.
#if defined(_WIN32)
#define BOXOPS_EXPORT __declspec(dllexport)
#else
#define BOXOPS_EXPORT __attribute__((visibility("default")))
#endif
