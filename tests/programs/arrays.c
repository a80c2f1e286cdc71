// Host memory of every kind: a matrix, a static array of 1 GiB, and three
// pages of which the middle one is not mapped.
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

typedef double row[4];

static float huge[1 << 28];

int main(void) {
  row table[3];
  for (int i = 0; i < 12; i++) table[i / 4][i % 4] = i - 2.5;
  huge[(1 << 28) - 1] = 42.5f;
  char *holed = mmap(NULL, 3 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memset(holed, 'A', 3 << 16);
  char *hole = holed + (1 << 16);
  munmap(hole, 1 << 16);
  printf("ready\n"); // mark: ready
  table[1][2] = 99; // mark: assign
  printf("table[0][1] = %g\n", table[0][1]); // mark: assigned
  return 0;
}
