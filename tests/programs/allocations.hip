// Allocates in the way that its argument names, and then faults through the buffer that the test looks for.
#include <hip/hip_runtime.h>
#include <string.h>
#include <thread>
#include <vector>

__global__ void overrun(char *bytes) { bytes[(long)threadIdx.x << 30] = 1; }

int main(int, char **argv) {
  auto is = [&](const char *mode) { return !strcmp(argv[1], mode); };
  char *bytes;
  size_t pitch;
  if (is("pitch")) hipMallocPitch((void **)&bytes, &pitch, 512, 6); // mark: pitch
  if (is("managed")) hipMallocManaged(&bytes, 3072);                // mark: managed
  if (is("pinned")) hipHostMalloc(&bytes, 3072);                    // mark: pinned
  if (is("async")) hipMallocAsync((void **)&bytes, 3072, 0);        // mark: async
  if (is("threads")) {
    // More are freed than the probe keeps, so that it uses their entries again.
    std::vector<std::thread> threads;
    for (int index = 0; index < 4; ++index)
      threads.emplace_back([&, index] {
        for (int round = 0; round < 1200; ++round) {
          void *scratch;
          hipMalloc(&scratch, 64);
          if (index == 0 && round == 600) hipMalloc(&bytes, 3072); // mark: threads
          hipFree(scratch);
        }
      });
    for (auto &thread : threads) thread.join();
  }
  overrun<<<1, 64>>>(bytes);
  hipDeviceSynchronize();
}
