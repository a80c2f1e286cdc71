// A quiet overrun: one thread writes one element past the end of `y`.
// HIP rounds the buffer up to a whole page, so nothing faults and the result looks right.
#include <hip/hip_runtime.h>

#include <cstdio>

constexpr int count = 1000;
constexpr int width = 256;

__global__ void ramp(float *y, float step, int n) {
  int i = blockIdx.x * width + threadIdx.x;
  if (i <= n) y[i] = step * i;
}

int main() {
  float *y, last = 0;
  if (hipMalloc(&y, count * sizeof(float)) != hipSuccess) return 2;
  ramp<<<(count + width - 1) / width, width>>>(y, 0.5f, count);
  if (hipMemcpy(&last, y + count - 1, sizeof last, hipMemcpyDeviceToHost) != hipSuccess) return 2;
  printf("last value %g\n", last);
  return hipFree(y) == hipSuccess ? 0 : 2;
}
