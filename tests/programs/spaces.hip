// Known values in registers and in global, shared and private memory.
// With an argument, it also has an array of 1 GiB.
#include "check.h"

constexpr int rows = 16, columns = 64;

__global__ void spaces(float *matrix, int *out, float *huge) {
  __shared__ int tile[columns];
  int t = threadIdx.x;
  int mine[4] = {t, 10 * t, 100 * t, -t};
  tile[t] = 1000 + t;
  __syncthreads();
  out[t] = tile[t] + mine[1]; // mark: filled
  matrix[t] = -7.5f; // mark: store
  __syncthreads(); // mark: stored
}

int main(int argc, char **) {
  float *matrix, *huge = nullptr;
  int *out;
  check(hipHostMalloc(&matrix, rows * columns * sizeof(float)));
  check(hipHostMalloc(&out, columns * sizeof(int)));
  if (argc > 1) check(hipMalloc(&huge, size_t{1} << 30));
  for (int i = 0; i < rows * columns; i++) matrix[i] = i / 4.0f;
  matrix[3 * columns + 37] = __builtin_nanf("");

  spaces<<<1, columns>>>(matrix, out, huge);
  check(hipDeviceSynchronize());

  int wrong = 0;
  for (int t = 0; t < columns; t++) {
    if (out[t] == 1000 + 11 * t) continue;
    printf("out[%d] = %d\n", t, out[t]);
    wrong++;
  }
  printf("%d wrong\n", wrong);
}
