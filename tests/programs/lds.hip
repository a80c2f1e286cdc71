// Uses of shared memory, right and wrong. The argument names the kernel; `right` runs all the right ones.
#include <hip/hip_runtime.h>
#include <stdio.h>
#include <string.h>

enum { kThreads = 128, kTile = 16 };

template <int kMissing> __global__ void product(const float *a, const float *b, float *c, int n) {
  __shared__ float left[kTile][kTile], right[kTile][kTile];
  int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * kTile + y, column = blockIdx.x * kTile + x;
  float sum = 0;
  for (int start = 0; start < n; start += kTile) {
    left[y][x] = a[row * n + start + x];
    right[y][x] = b[(start + y) * n + column]; // mark: fill
    if (kMissing != 1) __syncthreads();
    for (int k = 0; k < kTile; ++k) sum += left[y][k] * right[k][x]; // mark: use
    if (kMissing != 2) __syncthreads();
  }
  c[row * n + column] = sum;
}

__global__ void reverse(float *data) {
  __shared__ float line[kThreads];
  int t = threadIdx.x;
  line[t] = data[t];                // mark: store
  data[t] = line[kThreads - 1 - t]; // mark: load
}

__global__ void last_wins(float *data) {
  __shared__ int winner;
  winner = threadIdx.x; // mark: winner
  __syncthreads();
  data[0] = winner;
}

__global__ void too_small(float *data) {
  extern __shared__ float halo[];
  halo[(int)threadIdx.x] = 1; // mark: past
  __syncthreads();
  data[0] = halo[0];
}

__global__ void half_filled(float *data) {
  __shared__ float part[kThreads];
  int t = threadIdx.x;
  if (t < 100) part[t] = data[t];
  __syncthreads();
  data[t] = part[t]; // mark: unwritten
}

__global__ void no_races(float *data) {
  __shared__ int counts[4], same, lock, guarded;
  __shared__ volatile float own[kThreads];
  int t = threadIdx.x;
  if (t < 4) counts[t] = lock = guarded = 0;
  __syncthreads();
  atomicAdd(&counts[t % 4], 1);
  same = blockDim.x;
  own[t] = t;
  float neighbour = own[t ^ 1];
  if (t % warpSize == 0) {
    while (atomicCAS(&lock, 0, 1)) {}
    __threadfence_block();
    guarded += t;
    __threadfence_block();
    atomicExch(&lock, 0);
  }
  __syncthreads();
  data[t] = counts[t % 4] + same + neighbour + guarded;
}

int main(int argc, char **argv) {
  auto is = [&](const char *name) { return !strcmp(argv[1], name); };
  int n = argc > 2 ? atoi(argv[2]) : 2 * kTile;
  float *a, *c, first;
  hipMalloc(&a, n * n * sizeof(float));
  hipMalloc(&c, n * n * sizeof(float));
  hipMemset(a, 0, n * n * sizeof(float));
  dim3 grid(n / kTile, n / kTile, argc > 3 ? atoi(argv[3]) : 1), block(kTile, kTile);
  if (is("right") || is("product")) product<0><<<grid, block>>>(a, a, c, n);
  if (is("right")) no_races<<<3, kThreads>>>(c);
  if (is("before")) product<1><<<grid, block>>>(a, a, c, n);
  if (is("after")) product<2><<<grid, block>>>(a, a, c, n);
  if (is("reverse")) reverse<<<1, kThreads>>>(a);
  if (is("last_wins")) last_wins<<<1, kThreads>>>(a);
  if (is("too_small")) too_small<<<1, kThreads, 120 * sizeof(float)>>>(a);
  if (is("half_filled")) half_filled<<<1, kThreads>>>(a);
  hipMemcpy(&first, c, sizeof first, hipMemcpyDeviceToHost);
  printf("%g\n", first);
}
