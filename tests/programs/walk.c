// Threads that come and go, for the random walk. It always ends.
#include <pthread.h>

static int combine(int left, int right) {
  int sum = left + right;
  return sum;
}

static void *reduce(void *slot) {
  int *total = slot;
  for (int stride = 4; stride > 0; stride /= 2)
    *total = combine(*total, stride);
  return NULL;
}

int main(void) {
  int totals[3] = {0};
  pthread_t workers[3];
  for (int round = 0; round < 6; round++) {
    for (int i = 0; i < 3; i++) pthread_create(&workers[i], NULL, reduce, &totals[i]);
    reduce(&(int){0});
    for (int i = 0; i < 3; i++) pthread_join(workers[i], NULL);
  }
  return 0;
}
