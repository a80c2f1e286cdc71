// Built with no debug information and stripped, for module.py.
#include <hip/hip_runtime.h>

__global__ void scale(float *data, float factor, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) data[i] = factor * i;
}
