// A memory fault: `smooth` leaves room for a halo before its
// results, but `out` was allocated without one.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr int workgroups = 16;
constexpr int width = 256;
constexpr int cells = workgroups * width;

// Averages each cell with its right-hand neighbour.
__global__ void smooth(const float *in, float *out, int halo) {
  int first = blockIdx.x * width;
  int i = first + threadIdx.x;
  float s = in[i] + in[i + 1];
  out[i + halo] = s / 2;
}

static void check(hipError_t error) {
  if (error == hipSuccess) return;
  fprintf(stderr, "stencil: %s\n", hipGetErrorString(error));
  exit(2);
}

int main() {
  // ROCm packs small buffers together, which hides an overrun.
  setenv("HSA_DISABLE_FRAGMENT_ALLOCATOR", "1", 0);

  std::vector<float> field(cells + 1);
  for (int i = 0; i <= cells; i++) field[i] = i;
  size_t bytes = field.size() * sizeof(float);

  float *in, *out;
  check(hipMalloc(&in, bytes));
  check(hipMalloc(&out, cells * sizeof(float)));
  check(hipMemcpy(in, field.data(), bytes, hipMemcpyDefault));

  smooth<<<workgroups, width>>>(in, out, 24);
  check(hipDeviceSynchronize());
  printf("smoothed %d cells\n", cells);
}
