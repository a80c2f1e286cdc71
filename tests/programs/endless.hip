// One line that never ends, to interrupt a step in.
#include "check.h"

__global__ void spin(volatile int *flag) {
  while (*flag == 0) {}
}

int main() {
  int *flag;
  check(hipMalloc(&flag, sizeof(int)));
  check(hipMemset(flag, 0, sizeof(int)));
  spin<<<1, 1>>>(flag);
  check(hipDeviceSynchronize());
}
