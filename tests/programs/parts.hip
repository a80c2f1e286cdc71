// Parts of locals: bit fields, elements, and pointers into the stack that differ by lane.
#include <hip/hip_runtime.h>

#include "check.h"

// In lane 1 the whole word is 5, as `low` is.
struct Flags {
  unsigned low : 3, high : 29;
};

struct Cell {
  float sides[2];
  int *next;
};

__global__ void parts(int *out) {
  int i = (threadIdx.z * 4 + threadIdx.y) * 4 + threadIdx.x;
  Flags flags = {5, i / 8u};
  int row[2] = {i, i + 1};
  int *own = row + i % 2;
  Cell cell = {{-1, 1}, row + (i + 1) % 2};
  if (i == 2) row[0] = 4;
  if (i == 4) row[0] = 0;
  out[i] = flags.high + *own + *cell.next; // mark: ready
}

int main() {
  int *out;
  check(hipMalloc(&out, 32 * sizeof(int)));
  parts<<<1, dim3(4, 4, 2)>>>(out);
  check(hipDeviceSynchronize());
}
