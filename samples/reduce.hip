// A correct tree reduction, for stepping over barriers.
// Usage: reduce [WORKGROUPS]
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>

constexpr int width = 256;

__device__ int combine(int left, int right) {
  int sum = left + right;
  return sum;
}

// Sums each workgroup's slice of `in` into one element of `sums`.
__global__ void reduce(const int *in, int *sums) {
  __shared__ int tile[width];
  int t = threadIdx.x;
  int i = blockIdx.x * width + t;
  tile[t] = in[i];
  __syncthreads();

  for (int stride = width / 2; stride > 0; stride /= 2) {
    if (t < stride)
      tile[t] = combine(tile[t], tile[t + stride]);
    __syncthreads();
  }

  if (t == 0)
    sums[blockIdx.x] = tile[0];
}

static void check(hipError_t error) {
  if (error == hipSuccess) return;
  fprintf(stderr, "reduce: %s\n", hipGetErrorString(error));
  exit(2);
}

int main(int argc, char **argv) {
  int workgroups = argc > 1 ? atoi(argv[1]) : 128;
  if (workgroups < 1 || workgroups > 65536) {
    fprintf(stderr, "usage: reduce [WORKGROUPS, 1 to 65536]\n");
    return 2;
  }

  int count = workgroups * width;
  int *in, *sums;
  check(hipHostMalloc(&in, count * sizeof(int)));
  check(hipHostMalloc(&sums, workgroups * sizeof(int)));
  for (int i = 0; i < count; i++) in[i] = i % 1000;

  reduce<<<workgroups, width>>>(in, sums);
  check(hipGetLastError());
  check(hipDeviceSynchronize());

  long total = 0, expected = 0;
  for (int g = 0; g < workgroups; g++) total += sums[g];
  for (int i = 0; i < count; i++) expected += in[i];
  printf("sum of %d values: %ld\n", count, total);
  return total == expected ? 0 : 1;
}
