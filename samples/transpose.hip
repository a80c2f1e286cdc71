// Transposes a matrix through a tile in shared memory. It lacks a barrier, and so goes wrong only now and then.
#include <hip/hip_runtime.h>
#include <stdio.h>

constexpr int tile_size = 16, size = 64;

__global__ void transpose(const float *in, float *out) {
  __shared__ float tile[tile_size][tile_size];
  int x = threadIdx.x, y = threadIdx.y;
  int left = blockIdx.x * tile_size, top = blockIdx.y * tile_size;
  tile[y][x] = in[(top + y) * size + left + x];
  out[(left + y) * size + top + x] = tile[x][y];
}

int main() {
  float *in, *out;
  if (hipMallocManaged(&in, size * size * sizeof(float)) != hipSuccess) return 2;
  if (hipMallocManaged(&out, size * size * sizeof(float)) != hipSuccess) return 2;
  for (int i = 0; i < size * size; ++i) in[i] = i;
  transpose<<<dim3(size / tile_size, size / tile_size), dim3(tile_size, tile_size)>>>(in, out);
  if (hipDeviceSynchronize() != hipSuccess) return 2;
  printf("corner %g\n", out[size * size - 1]);
}
