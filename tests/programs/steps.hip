// Twelve straight lines to step down, with one wave to a workgroup.
// Usage: steps [WAVES]
#include "check.h"

__global__ void steps(int *out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x; // mark: entry
  int height = i; // mark: top
  height += 1;
  height += 2;
  height += 3;
  height += 4;
  height += 5;
  height += 6; // mark: middle
  height += 7;
  height += 8;
  height += 9;
  height += 10;
  height += 11;
  height += 12;
  out[i] = height; // mark: bottom
}

int main(int argc, char **argv) {
  int waves = argc > 1 ? atoi(argv[1]) : 1;
  hipDeviceProp_t gpu;
  check(hipGetDeviceProperties(&gpu, 0));
  int count = waves * gpu.warpSize;
  int *out;
  check(hipHostMalloc(&out, count * sizeof(int)));

  steps<<<waves, gpu.warpSize>>>(out); // mark: launch
  check(hipGetLastError());
  check(hipDeviceSynchronize());

  int wrong = 0;
  for (int i = 0; i < count; i++) {
    if (out[i] == i + 78) continue;
    printf("out[%d] = %d\n", i, out[i]);
    wrong++;
  }
  printf("%d waves, %d wrong\n", waves, wrong); // mark: done
  return wrong == 0 ? 0 : 1;
}
