// A memory fault among 512 waves: one particle lands exactly on
// the end of the ring, and the test that wraps it round misses that.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr int particles = 32768;
constexpr int cells = 4096;

// Moves each particle round a ring, and marks the cells it visits.
template <typename Real>
__global__ void drift(const Real *start, Real speed, int *visited) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  Real x = start[i];
  for (int step = 0; step < 2000; step++) {
    if (x >= 0) {
      Real next = x + speed;
      if (next > 1) next -= 1;
      int cell = next * cells;
      visited[cell] = step;
      x = next;
    }
  }
}

static void check(hipError_t error) {
  if (error == hipSuccess) return;
  fprintf(stderr, "drift: %s\n", hipGetErrorString(error));
  exit(2);
}

int main() {
  // ROCm packs small buffers together, which hides an overrun.
  setenv("HSA_DISABLE_FRAGMENT_ALLOCATOR", "1", 0);

  // A negative position is a particle that has been absorbed.
  std::vector<float> positions(particles);
  for (int i = 0; i < particles; i++)
    positions[i] = i % 100 < 12 ? -1 : (i + 0.5f) / particles;
  positions[20517] = 0.75f;
  size_t bytes = particles * sizeof(float);

  float *start;
  int *visited;
  check(hipMalloc(&start, bytes));
  check(hipMalloc(&visited, cells * sizeof(int)));
  check(hipMemcpy(start, positions.data(), bytes, hipMemcpyDefault));

  drift<<<particles / 256, 256>>>(start, 0.0625f, visited);
  check(hipDeviceSynchronize());
  printf("moved %d particles\n", particles);
}
