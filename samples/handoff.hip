// A hang: the consumer waits for a flag before the barrier, and
// the producer raises it only after the barrier.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>

constexpr int producer = 0;
constexpr int consumer = 2;

// One wave hands a tile of squares to another.
__global__ void handoff(volatile int *ready, int *out) {
  __shared__ int tile[64];
  int wave = threadIdx.x / warpSize;
  int lane = threadIdx.x % warpSize;

  if (wave == producer)
    tile[lane] = lane * lane;
  if (wave == consumer) {
    while (*ready == 0) {}
  }
  __syncthreads();

  if (wave == producer)
    *ready = 1;
  if (wave == consumer)
    out[lane] = tile[lane];
}

static void check(hipError_t error) {
  if (error == hipSuccess) return;
  fprintf(stderr, "handoff: %s\n", hipGetErrorString(error));
  exit(2);
}

int main() {
  int *ready, *out;
  check(hipMalloc(&ready, sizeof(int)));
  check(hipMalloc(&out, 64 * sizeof(int)));
  check(hipMemset(ready, 0, sizeof(int)));

  handoff<<<1, 256>>>(ready, out);
  puts("waiting for the handoff");
  fflush(stdout);
  check(hipDeviceSynchronize());
  puts("handed off");
}
