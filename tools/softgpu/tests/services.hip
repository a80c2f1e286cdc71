// What device code needs the runtime for: malloc, __managed__ variables and a grid-wide barrier.
#include "check.h"
#include <hip/hip_cooperative_groups.h>

__global__ void allocate(int **blocks, size_t bytes) {
  int *block = blocks[threadIdx.x] = static_cast<int *>(malloc(bytes));
  block[0] = threadIdx.x;
  block[bytes / sizeof(int) - 1] = 1000;
}

__global__ void sum_and_free(int **blocks, size_t bytes, int *sum) {
  int *block = blocks[threadIdx.x];
  atomicAdd(sum, block[0] + block[bytes / sizeof(int) - 1]);
  free(block);
}

// Small blocks come from a slab, large ones straight from the host.
void test_malloc(size_t bytes) {
  int **blocks = managed<int *>(100), *sum = managed<int>(1);
  allocate<<<1, 100>>>(blocks, bytes);
  sum_and_free<<<1, 100>>>(blocks, bytes, sum);
  finish();
  EXPECT(*sum == 4950 + 100 * 1000);
}

__managed__ int total = 7;
__global__ void add_to_total() { atomicAdd(&total, 1); }

void test_managed_variable() {
  total *= 2;
  add_to_total<<<1, 10>>>();
  finish();
  EXPECT(total == 24);
}

// The first workgroup reads what the last one writes late.
__global__ void meet(int *values) {
  if (blockIdx.x == 7)
    for (int i = 0; i < 100; ++i) __builtin_amdgcn_s_sleep(1);
  values[blockIdx.x] = 1;
  cooperative_groups::this_grid().sync();
  if (blockIdx.x == 0) values[8] = values[7];
}

void test_grid_barrier() {
  int *values = managed<int>(9);
  void *arguments[] = {&values};
  CHECK(hipLaunchCooperativeKernel(meet, 8, 128, arguments, 0, nullptr));
  finish();
  EXPECT(values[8] == 1);
  EXPECT(hipLaunchCooperativeKernel(meet, 10000, 64, arguments, 0, nullptr) == hipErrorCooperativeLaunchTooLarge);
}

int main() {
  test_malloc(40);
  test_malloc(100000);
  test_managed_variable();
  test_grid_barrier();
  puts("ok");
}
