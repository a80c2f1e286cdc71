// Queues many launches of one kernel, of which one goes wrong in the way that the argument names.
#include <hip/hip_runtime.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { kCount = 256, kSteps = 12, kBadStep = 6 };

__global__ void clear(float *data) { data[(int)threadIdx.x] = 0; }

// The gate keeps the first step going until all the later ones are queued.
__global__ void smooth(float *data, int stride, volatile int *gate, int opening) {
  while (*gate < opening) {}
  data[(long)threadIdx.x * stride] += 1; // mark: access
}

template <class T> T *allocate(int count) {
  T *buffer;
  hipMalloc(&buffer, count * sizeof(T)); // mark: allocate
  return buffer;
}

int main(int argc, char **argv) {
  auto is = [&](const char *mode) { return argc > 1 && !strcmp(argv[1], mode); };
  float *data = allocate<float>(kCount), host[kCount] = {};
  int *gate;
  hipHostMalloc((void **)&gate, sizeof(int));
  *gate = 0;
  hipMemcpy(data, host, sizeof host, hipMemcpyHostToDevice); // mark: copy
  hipMemset(data, 0, sizeof host);
  clear<<<1, 64>>>(data); // mark: clear

  if (is("unread") || is("read") || is("unread-_exit")) {
    clear<<<1, 2048>>>(data); // mark: too-wide
    if (is("read")) printf("%s\n", hipGetErrorName(hipGetLastError()));
    if (is("unread-_exit")) _exit(0);
  }

  hipStream_t other = 0;
  if (is("streams")) hipStreamCreateWithFlags(&other, hipStreamNonBlocking);
  for (int step = 0; step < kSteps; ++step) {
    int stride = step == kBadStep && (is("fault") || is("streams")) ? 1 << 26 : 1;
    int opening = step == kBadStep && is("hang") ? 2 : 1;
    if (step % 2)
      smooth<<<1, 64, 0, other>>>(data, stride, gate, opening); // mark: odd
    else
      smooth<<<1, 64>>>(data, stride, gate, opening); // mark: even
  }
  *gate = 1;
  fputs("queued\n", stderr);
  hipDeviceSynchronize(); // mark: wait
  hipFree(data); // mark: free
  return 0;      // mark: end
}
