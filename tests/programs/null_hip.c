// With -DRUNTIME, a HIP that does nothing. Without, a program that prints what calls to it take, in nanoseconds.
#include <stddef.h>
#include <stdio.h>
#include <time.h>

typedef struct {
  unsigned x, y, z;
} dim3;

#ifdef RUNTIME
int hipMalloc(void **start, size_t size) {
  static char *next = (char *)0x100000;
  *start = next += size;
  return 0;
}
int hipFree(void *start) { return 0; }
int hipMemcpy(void *to, void *from, size_t size, int kind) { return 0; }
int __hipPushCallConfiguration(dim3 grid, dim3 block, size_t shared, void *stream) { return 0; }
int __hipPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared, void **stream) { return 0; }
int hipLaunchKernel(void *stub, dim3 grid, dim3 block, void **arguments, size_t shared, void *stream) { return 0; }
#else
int hipMalloc(void **, size_t), hipFree(void *), hipMemcpy(void *, void *, size_t, int);
int __hipPushCallConfiguration(dim3, dim3, size_t, void *), __hipPopCallConfiguration(dim3 *, dim3 *, size_t *, void **);
int hipLaunchKernel(void *, dim3, dim3, void **, size_t, void *);

static void allocate_and_free(void) {
  void *start;
  hipMalloc(&start, 4096);
  hipFree(start);
}

static void copy(void) { hipMemcpy(NULL, NULL, 8, 1); }

static void launch(void) {
  dim3 size = {1, 1, 1};
  __hipPushCallConfiguration(size, size, 0, NULL);
  __hipPopCallConfiguration(NULL, NULL, NULL, NULL);
  hipLaunchKernel(launch, size, size, NULL, 0, NULL);
}

// The probe follows 16 callers, so the calls are made from deeper than that.
static void measure(void (*calls)(void), int depth) {
  enum { ROUNDS = 200000 };
  if (depth > 0) return measure(calls, depth - 1);
  clock_t start = clock();
  for (int round = 0; round < ROUNDS; ++round) calls();
  printf("%f\n", 1e9 * (clock() - start) / CLOCKS_PER_SEC / ROUNDS);
}

int main(void) {
  measure(allocate_and_free, 20);
  measure(copy, 20);
  measure(launch, 20);
}
#endif
