// One wave loads a scalar from address 0. The `s_nop` after the load
// is where a precise fault stops when XNACK is off.
#include "check.h"

__global__ void load_null() {
  int value;
  asm volatile("s_load_dword %0, %1, 0\n s_nop 0\n s_waitcnt lgkmcnt(0)" // mark: load
               : "=&s"(value)
               : "s"(0ul));
} // mark: after

int main() {
  load_null<<<1, 1>>>();
  check(hipDeviceSynchronize());
}
