// An MPI job that sums its ranks. With the argument `crash` or `abort`, rank 1 does that first.
#include <mpi.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
  int rank, sum;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 1 && argc > 1) {
    // The other ranks only send before they wait.
    int size, ignored;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int others = 1; others < size; ++others)
      MPI_Recv(&ignored, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (strcmp(argv[1], "abort") == 0) MPI_Abort(MPI_COMM_WORLD, 3);
    *(volatile int *)NULL = 1; // mark: crash
  } else if (argc > 1) {
    MPI_Send(&rank, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
  }
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD); // mark: wait
  if (rank == 0) printf("sum %d\n", sum);
  MPI_Finalize();
}
