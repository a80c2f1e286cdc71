// Memory bugs that do not fault under ROCm's own layout, and correct uses of memory. The argument picks one.
#include <sys/wait.h>
#include <unistd.h>

#include <string>
#include <vector>

#include "check.h"

__global__ void store(float *out, int first) {
  out[first + int(threadIdx.x)] = 7; // mark: store
}

__global__ void gather(float *out, const float *in, int first) {
  out[threadIdx.x] = in[first + int(threadIdx.x)]; // mark: gather
}

static float *allocate(int count) {
  float *buffer;
  check(hipMalloc(&buffer, count * sizeof(float))); // mark: allocate
  return buffer;
}

static float element(const float *buffer, int index) {
  float value;
  check(hipMemcpy(&value, buffer + index, sizeof value, hipMemcpyDeviceToHost));
  return value;
}

// The child is forked before either process uses the GPU. It overwrites elements 10 to 73, from `first` on.
static int share(int first) {
  int handles[2];
  if (pipe(handles) != 0) return 2;
  hipIpcMemHandle_t handle;
  if (fork() == 0) {
    float *shared;
    if (read(handles[0], &handle, sizeof handle) != sizeof handle) return 2;
    check(hipIpcOpenMemHandle(reinterpret_cast<void **>(&shared), handle, hipIpcMemLazyEnablePeerAccess));
    printf("child reads %g\n", element(shared, 1));
    store<<<1, 64>>>(shared, first);
    check(hipIpcCloseMemHandle(shared));
    return 0;
  }
  float *buffer = allocate(1000), values[] = {1, 2};
  check(hipMemset(buffer, 0, 1000 * sizeof(float)));
  check(hipMemcpy(buffer, values, sizeof values, hipMemcpyHostToDevice));
  void *start;
  size_t bytes;
  check(hipMemGetAddressRange(&start, &bytes, buffer + 5));
  check(hipIpcGetMemHandle(&handle, buffer));
  int status;
  if (write(handles[1], &handle, sizeof handle) != sizeof handle || wait(&status) < 0) return 2;
  printf("parent reads %g %g, range %d %zu\n", element(buffer, 9), element(buffer, 10), start == buffer, bytes);
  return status != 0;
}

// More buffers than Linux allows mappings.
static int many() {
  std::vector<float *> buffers(70000);
  for (float *&buffer : buffers) buffer = allocate(64);
  store<<<1, 64>>>(buffers.back(), 0);
  printf("last holds %g\n", element(buffers.back(), 63));
  for (float *buffer : buffers) check(hipFree(buffer));
  return 0;
}

int main(int, char **argv) {
  std::string mode = argv[1];
  if (mode == "share") return share(10);
  if (mode == "share-past") return share(937);
  if (mode == "many") return many();
  float *first = allocate(1000), *second = allocate(1000), *odd;
  check(hipMalloc(&odd, 1001 * sizeof(float))); // mark: odd
  if (mode == "one-past") store<<<1, 64>>>(first, 937); // mark: launch
  if (mode == "neighbour") gather<<<1, 64>>>(second, first, 1030);
  if (mode == "before") store<<<1, 64>>>(second, -2);
  if (mode == "slack") {
    gather<<<1, 64>>>(second, first, 0);
    element(second, 0);
    store<<<1, 64>>>(odd, 938); // mark: slack
  }
  if (mode == "copy") {
    static float host[1002];
    (void)hipMemcpy(odd, host, sizeof host, hipMemcpyHostToDevice); // mark: copy
  }
  if (mode == "freed" || mode == "freed-async") {
    if (mode == "freed-async") check(hipMallocAsync(&first, 4000, 0));
    check(mode == "freed" ? hipFree(first) : hipFreeAsync(first, 0)); // mark: free
    allocate(1000);
    gather<<<1, 64>>>(second, first, 0);
  }
  if (mode == "aligned") printf("%zu\n", reinterpret_cast<size_t>(odd) % 256);
  check(hipDeviceSynchronize());
  check(hipFree(odd));
  puts("done");
}
