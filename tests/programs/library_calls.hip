// A kernel whose lines call into HIP's headers, the standard library and the host.
#include <algorithm>
#include <hip/hip_runtime.h>

__device__ __noinline__ void announce(int item) {
  if (item % 64 == 0) printf("item %d\n", item); // mark: printf
} // mark: announced

__global__ void work(int *out) {
  int item = threadIdx.x;            // mark: first
  out[item] = std::max(item, 3);     // mark: max
  __syncthreads();                   // mark: barrier
  atomicAdd(out + 512, item);        // mark: atomic
  announce(item);                    // mark: call
  out[item + 256] = out[127 - item]; // mark: last
}

int main() {
  int *out;
  if (hipMalloc(&out, 4096) != hipSuccess) return 1;
  work<<<2, 128>>>(out);
  return hipDeviceSynchronize();
}
