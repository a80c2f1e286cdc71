// A correct, tiny program that says which GPU it ran on.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>

constexpr int count = 256;

__global__ void saxpy(float a, const float *x, float *y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = a * x[i] + y[i];
}

static void check(hipError_t error) {
  if (error == hipSuccess) return;
  fprintf(stderr, "saxpy: %s\n", hipGetErrorString(error));
  exit(2);
}

int main() {
  hipDeviceProp_t gpu;
  check(hipGetDeviceProperties(&gpu, 0));
  const char *visible = getenv("ROCR_VISIBLE_DEVICES");
  printf("ROCR_VISIBLE_DEVICES=%s pci=%04x:%02x:%02x\n",
         visible ? visible : "(unset)", gpu.pciDomainID,
         gpu.pciBusID, gpu.pciDeviceID);
  fflush(stdout);

  float *x, *y;
  check(hipHostMalloc(&x, count * sizeof(float)));
  check(hipHostMalloc(&y, count * sizeof(float)));
  for (int i = 0; i < count; i++) {
    x[i] = i;
    y[i] = 1;
  }

  saxpy<<<1, count>>>(2, x, y);
  check(hipDeviceSynchronize());

  int right = 0;
  for (int i = 0; i < count; i++) right += y[i] == 2 * i + 1;
  printf("%d of %d results are right\n", right, count);
  return right == count ? 0 : 1;
}
