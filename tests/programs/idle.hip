// Opens the GPU, and then waits for ever.
#include <hip/hip_runtime.h>
#include <stdio.h>
#include <unistd.h>

int main() {
  int *buffer;
  if (hipMalloc(&buffer, sizeof(int)) != hipSuccess) return 2;
  printf("rank 0 is process %d\n", getpid());
  fflush(stdout);
  pause();
}
