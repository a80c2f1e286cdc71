// Bad stores that nothing waits for, and a runaway recursion. The argument picks one.
#include "check.h"

#include <cstring>

constexpr int kCount = 1024;

__global__ void last(float *out, int by) {
  out[threadIdx.x + by] = 1; // mark: last
}

__device__ __attribute__((noinline)) void put(float *row, int column) {
  row[column] = 2; // mark: callee
}

__global__ void callee(float *out, int by) { put(out, threadIdx.x + by); }

__device__ __attribute__((noinline)) void nap() {
#pragma unroll 1
  for (int i = 0; i < 40; ++i) __builtin_amdgcn_s_sleep(1);
}

__global__ void caller(float *out, int by) {
  out[threadIdx.x + by] = 3; // mark: caller
  nap();
}

__device__ int depth_of(int n) { return n ? depth_of(n - 1) + 1 : 0; }

__global__ void descend(float *out, int n) { *out = depth_of(n); }

int main(int argc, char **argv) {
  auto is = [&](const char *name) { return argc > 1 && !strcmp(argv[1], name); };
  float *out;
  check(hipMalloc(&out, kCount * sizeof(float)));
  if (is("last")) last<<<1, 128>>>(out, kCount - 124);
  if (is("null")) last<<<1, 128>>>(nullptr, 0);
  if (is("callee")) callee<<<1, 128>>>(out, kCount - 124);
  if (is("caller")) caller<<<1, 128>>>(out, kCount - 124);
  if (is("recursion")) descend<<<1, 1>>>(out, 1 << 20);
  check(hipDeviceSynchronize());
}
