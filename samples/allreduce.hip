// An MPI job that hangs on four ranks. The last rank
// gets no items, and so skips the MPI_Allreduce.
#define OMPI_SKIP_MPICXX
#include <hip/hip_runtime.h>
#include <mpi.h>

#include <algorithm>
#include <cstdio>

constexpr int total = 700, block = 256;

__global__ void square(int first, int count, float *out) {
  int i = threadIdx.x;
  float x = first + i;
  out[i] = i < count ? x * x : 0;
}

int main(int argc, char **argv) {
  int rank, ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);

  float *squares, sum = 0;
  if (hipHostMalloc(&squares, block * sizeof(float))) return 2;

  int first = rank * block;
  int count = std::min(block, total - first);
  printf("%d items from %d\n", count, first);
  fflush(stdout);

  if (count > 0) {
    square<<<1, block>>>(first, count, squares);
    if (hipDeviceSynchronize()) return 2;
    for (int i = 0; i < block; i++) sum += squares[i];
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_FLOAT,
                  MPI_SUM, MPI_COMM_WORLD);
  }

  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) printf("sum %g on %d ranks\n", sum, ranks);
  MPI_Finalize();
}
