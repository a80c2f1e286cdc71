// Ends a test program with exit code 2 when a HIP call fails.
#pragma once
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>

static void check(hipError_t error) {
  if (error == hipSuccess) return;
  fprintf(stderr, "HIP error: %s\n", hipGetErrorString(error));
  exit(2);
}
