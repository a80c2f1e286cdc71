// Nested divergent branches, in a kernel and in a function that it calls, with two arrays in LDS.
#include "check.h"

__device__ __noinline__ void mark_fifth(volatile int *out, int t) {
  if (t == 5) { // mark: callee
    out[t + 512] = 9; // mark: in callee
  }
  out[t + 576] = 8;
}

template <typename T, int size>
__global__ void branches(volatile int *out) {
  __shared__ T tile[4][size];
  __shared__ T other[4][size];
  int t = threadIdx.x;
  tile[t / size][t % size] = t + 0.5;
  other[t / size][t % size] = t + 0.5;
  __syncthreads();
  if (t < 20) { // mark: outer
    out[t] = 1; // mark: first side
    if (t > 15) { // mark: inner
      out[t + 64] = tile[0][t % size]; // mark: nested
    }
    out[t + 128] = 3; // mark: joined
  } else {
    out[t + 192] = other[1][t % size] + out[0]; // mark: second side
    out[t + 256] = 5;
  }
  mark_fifth(out, t); // mark: all lanes
}

__global__ void idle() {} // mark: idle

int main() {
  int *out;
  check(hipMalloc(&out, 1024 * sizeof(int)));
  for (int round = 0; round < 2; round++) {
    branches<double, 8><<<3, 32>>>(out); // mark: launch
  }
  idle<<<1, 1>>>(); // mark: last launch
  check(hipDeviceSynchronize());
  printf("all done\n");
}
