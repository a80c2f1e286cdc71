// Values that differ by lane, in a branch that a third of the lanes skip. The second wave has 36 lanes.
#include <hip/hip_runtime.h>

#include <cstdio>

#include "check.h"

constexpr int count = 100;

struct Pair {
  short low;
  double high;
};

__device__ int twice(int value) {
  return 2 * value; // mark: callee
}

__global__ void fill(int *out) {
  int i = threadIdx.x;
  long wide = (1L << 40) - 3 * i;
  unsigned char byte = 200 + i % 2;
  float half = i / 2.0f;
  int *slot = out + i;
  Pair pair = {(short)-i, i + 0.25};
  int result = 10 * i; // mark: all lanes
  if (i % 3 != 0) {
    result += twice(i); // mark: divergent
  }
  *slot = result; // mark: store
}

int main() {
  int *out;
  check(hipHostMalloc(&out, count * sizeof(int)));
  fill<<<1, count>>>(out);
  check(hipDeviceSynchronize());
  printf("changed:");
  for (int i = 0; i < count; i++)
    if (out[i] != (i % 3 ? 12 : 10) * i) printf(" [%d]=%d", i, out[i]);
  printf(".\n");
}
