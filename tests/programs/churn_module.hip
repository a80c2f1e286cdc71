// The code object that module_churn.hip loads. Its kernel never runs.
#include <hip/hip_runtime.h>

extern "C" __global__ void bystander(int *out) {
  out[threadIdx.x] = 1; // mark: bystander
}
