// One process of a job that a script starts: worker [GROUPS [fault|wait]]. It takes its rank from $RANK.
#include <hip/hip_runtime.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

__global__ void scale(int rank, int *out) {
  int value = 10 * rank - 21 * (rank == 2);  // mark: first
  value += 1;                                // mark: second
  *out = value;                              // mark: store
}

int main(int argc, char **argv) {
  int rank = getenv("RANK") ? atoi(getenv("RANK")) : 0;
  const char *mode = argc > 2 ? argv[2] : "";
  int *out;
  if (hipMalloc(&out, 128 * sizeof(int))) return 2;
  printf("hello from %d\n", rank);
  fflush(stdout);
  while (!strcmp(mode, "wait") && access("go", F_OK)) usleep(20000);  // mark: wait
  scale<<<argc > 1 ? atoi(argv[1]) : 1, 128>>>(rank, strcmp(mode, "fault") ? out : nullptr);
  if (hipDeviceSynchronize()) return 2;
  fprintf(stderr, "goodbye from %d\n", rank);  // mark: goodbye
}
