// 512 waves call `visit` five times each while the host loads and
// unloads a code object five times.
// Usage: module_churn MODULE (churn_module.hip, built with --genco)
#include "check.h"

constexpr int waves = 512;
constexpr int rounds = 5;

__device__ __attribute__((noinline)) int visit(int visits) {
  return visits + 1; // mark: visit
}

__global__ void churn(int *total) {
  int visits = 0;
  for (int round = 0; round < rounds; round++)
    visits = visit(visits); // mark: call
  if (threadIdx.x == 0) atomicAdd(total, visits);
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: module_churn MODULE\n");
    return 2;
  }
  hipDeviceProp_t gpu;
  check(hipGetDeviceProperties(&gpu, 0));
  int *total;
  check(hipMalloc(&total, sizeof(int)));
  check(hipMemset(total, 0, sizeof(int)));

  churn<<<waves, gpu.warpSize>>>(total);
  int loads = 0;
  for (; loads < rounds; loads++) {
    hipModule_t module;
    hipFunction_t kernel;
    check(hipModuleLoad(&module, argv[1]));
    // ROCm may put off loading until a kernel is looked up.
    check(hipModuleGetFunction(&kernel, module, "bystander"));
    check(hipModuleUnload(module)); // mark: unload
  }
  check(hipDeviceSynchronize());

  int visits;
  check(hipMemcpy(&visits, total, sizeof(int), hipMemcpyDefault));
  printf("%d visits, %d loads\n", visits, loads); // mark: done
  return visits == waves * rounds ? 0 : 1;
}
