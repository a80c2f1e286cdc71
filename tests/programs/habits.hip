// Kernels for the habits of the real ROCgdb. The argument picks one.
#include "check.h"

#include <cstring>
#include <unistd.h>

struct Point {
  int x, y;
};

__global__ void late(int *out, int at) {
  int t = threadIdx.x; // mark: before
  out[t + at] = t;     // mark: store
  __syncthreads();     // mark: barrier
  out[t] = 0;          // mark: after
}

__global__ void branch(volatile int *out, int spins) {
  if (threadIdx.x >= 32) { // mark: branch
    out[threadIdx.x] = 1;
    while (spins && out[0] == 0) {} // mark: spin
  }
  __syncthreads();
}

__device__ int use(const Point *point, int &count, int *slot) {
  return point->x + count + *slot; // mark: use
}

__global__ void pointers(int *out) {
  __shared__ int tile[64];
  int t = threadIdx.x, count = 500 + t;
  Point point{70 + t, 80};
  tile[t] = 9000 + t;
  out[t] = use(&point, count, &tile[t]);
}

__global__ void two_tiles(int *out) {
  __shared__ int first[64], second[64];
  int t = threadIdx.x;
  first[t] = 1111, second[t] = 2222;
  out[t] = first[t] + second[t]; // mark: two_tiles
}

__global__ void sum(int *out, const int *in, int at) {
  int t = threadIdx.x;
  out[t + at] = in[t] + in[t + 64];
}

__global__ void many(int *out, int at) {
  out[threadIdx.x + at] = 1;
  __syncthreads();
  out[0] = out[1];
}

int main(int argc, char **argv) {
  auto is = [&](const char *name) { return argc > 1 && !strcmp(argv[1], name); };
  int *out, *in;
  check(hipMalloc(&in, 4096));
  check(hipMalloc(&out, 4096));
  if (is("late")) late<<<1, 64>>>(out, 1000);
  if (is("branch")) branch<<<1, 128>>>(out, false);
  if (is("spin")) {
    check(hipHostMalloc(&out, 4096));
    branch<<<1, 64>>>(out, true);
    while (!static_cast<volatile int *>(out)[63]) usleep(1000);
  }
  if (is("pointers")) pointers<<<1, 64, 128>>>(out);
  if (is("two-tiles")) two_tiles<<<1, 64>>>(out);
  if (is("sum") || is("last-store")) sum<<<1, 64>>>(out, in, is("sum") ? 0 : 1000);
  if (is("many")) many<<<1, 256>>>(out, 1024);
  fputs("launched\n", stderr);
  check(hipDeviceSynchronize());
}
