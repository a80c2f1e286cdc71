// An MPI job in which every rank runs a kernel and then sums the ranks. The arguments say what goes wrong, and in
// which ranks: `fault 1 3`, `hang 2`, `die 0`. With PAUSE set, they first wait for the file `go`.
#define OMPI_SKIP_MPICXX
#include <hip/hip_runtime.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

__global__ void scale(float *out, int shift) {
  out[blockIdx.x * blockDim.x + threadIdx.x + shift] = 1; // mark: fault
}

__global__ void await(volatile int *flag) {
  while (*flag == 0) {} // mark: hang
}

int main(int argc, char **argv) {
  int rank, sum, *flag;
  float *out;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  auto is_asked = [&](const char *what) {
    for (int index = 2; index < argc; ++index)
      if (strcmp(argv[1], what) == 0 && atoi(argv[index]) == rank) return true;
    return false;
  };
  if (hipMalloc(&out, 1024 * sizeof(float)) != hipSuccess || hipMalloc(&flag, sizeof(int)) != hipSuccess) return 2;
  if (hipMemset(flag, 0, sizeof(int)) != hipSuccess) return 2;
  // A library that is loaded later would meet the breakpoints of a debugger that was killed.
  scale<<<1, 64>>>(out, 0);
  if (hipDeviceSynchronize() != hipSuccess) return 2;
  MPI_Barrier(MPI_COMM_WORLD);
  printf("rank %d is process %d\n", rank, getpid());
  fflush(stdout);
  while (getenv("PAUSE") && access("go", F_OK) != 0) usleep(10000);
  if (is_asked("die")) raise(SIGKILL);
  if (is_asked("hang")) await<<<1, 64>>>(flag);
  if (is_asked("fault")) scale<<<16, 64>>>(out, 8); // mark: launch
  if (is_asked("hang") || is_asked("fault")) (void)hipDeviceSynchronize();
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD); // mark: wait
  if (rank == 0) printf("sum %d\n", sum);
  MPI_Finalize();
}
