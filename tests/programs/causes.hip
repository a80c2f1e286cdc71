// One planted bug for each name given as the argument. Their faults look alike, and their causes differ.
#include "check.h"

#include <cstring>
#include <sys/mman.h>
#include <thread>

using Step = int (*)(int);

__host__ __device__ int twice(int x) { return 2 * x; }
__device__ int same(int x) { return x; }
__device__ Step device_same = same;

// Only the lanes that have no step of the device's make the bad call.
__global__ void dispatch(int *out, Step step) {
  Step own = threadIdx.x < 60 ? device_same : step;
  out[threadIdx.x] = own(threadIdx.x); // mark: dispatch
}

__device__ Step unset;

__device__ __noinline__ int forward(int x) {
  // With one pointer for all lanes, this call is a plain jump.
  auto uniform = reinterpret_cast<Step>(size_t(unsigned(__builtin_amdgcn_readfirstlane(size_t(unset)))) * 0x100000001);
  return uniform(x); // mark: forward
}

__global__ void relay(int *out) { out[threadIdx.x] = forward(threadIdx.x) + 1; }

__device__ __noinline__ int walk(int depth, int slot) {
  volatile int marks[8];
  marks[0] = depth;
  if (depth == 0) marks[slot] = 1; // mark: walk
  return depth ? walk(depth - 1, slot) ^ marks[0] : 0;
}

__global__ void search(int *out, int depth, int slot) { *out = walk(depth, slot); }

// Either array would fit on the stack alone.
__device__ __noinline__ int two_arrays(int seed) {
  volatile int first[750], second[750];
  for (int i = 0; i < 750; ++i) first[i] = second[i] = seed + i; // mark: two_arrays
  return first[seed] + second[seed];
}
__device__ Step device_two_arrays = two_arrays;

__global__ void big_frame(int *out) { *out = device_two_arrays(threadIdx.x); }

__global__ void own_array(int *out, int slot) {
  volatile int digits[16];
  digits[slot] = 1; // mark: own_array
  *out = digits[0];
}

__global__ void put(int *out, int at) {
  out[at + threadIdx.x] = 1; // mark: put
}

// Stands in for the kernel with which HIP does hipStreamWaitValue32.
extern "C" __global__ void __amd_rocclr_streamOpsWait(volatile int *value) {
  while (*value != 7) {}
}

static void wait_for_value(int *value) {
  __amd_rocclr_streamOpsWait<<<1, 1>>>(value);
  fputs("begun\n", stderr);
  check(hipDeviceSynchronize()); // mark: worker
}

static int *reserved_with_one_page_mapped() {
  void *range;
  hipMemGenericAllocationHandle_t page;
  hipMemAllocationProp kind{};
  kind.type = hipMemAllocationTypePinned;
  kind.location = {hipMemLocationTypeDevice, 0};
  hipMemAccessDesc access{kind.location, hipMemAccessFlagsProtReadWrite};
  check(hipMemAddressReserve(&range, 4096, 0, nullptr, 0));
  check(hipMemCreate(&page, 4096, &kind, 0));
  check(hipMemMap(range, 4096, 0, page, 0));
  check(hipMemSetAccess(range, 4096, &access, 1));
  return static_cast<int *>(range);
}

int main(int argc, char **argv) {
  auto is = [&](const char *name) { return argc > 1 && !strcmp(argv[1], name); };
  int *out;
  if (is("start")) fputs("begun\n", stderr);
  check(hipMalloc(&out, 4096)); // mark: allocate

  if (is("host-call")) dispatch<<<1, 64>>>(out, twice);
  if (is("data-call")) dispatch<<<1, 64>>>(out, reinterpret_cast<Step>(0x123456789000));
  if (is("tail-call")) relay<<<1, 64>>>(out);
  if (is("deep")) search<<<1, 1>>>(out, 1 << 20, 0);
  if (is("index-in-recursion")) search<<<1, 1>>>(out, 3, 100000);
  if (is("big-frame")) big_frame<<<1, 64>>>(out);
  if (is("own-array")) own_array<<<1, 64>>>(out, 5000);
  if (is("other-gpu") || is("peer")) {
    check(hipSetDevice(1));
    if (is("peer")) check(hipDeviceEnablePeerAccess(0, 0));
    put<<<1, 64>>>(out, is("peer") ? 1000 : 0);
  }
  if (is("mapped")) put<<<1, 64>>>(reserved_with_one_page_mapped(), 1000);
  if (is("pinned")) {
    // A later mapping of the host's may fill the hole after a pinned buffer.
    check(hipHostMalloc(&out, 4096));
    mmap(out + 1024, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    put<<<1, 64>>>(out, 1000);
  }
  if (is("copy")) {
    void *staging = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    check(hipHostRegister(staging, 4096, 0)); // mark: register
    munmap(staging, 4096);
    check(hipMemcpy(out, staging, 4096, hipMemcpyHostToDevice)); // mark: copy
  }
  if (is("worker")) std::thread(wait_for_value, out).join();
  if (is("fill")) check(hipMemset(out, 0, 4096)); // mark: fill
  check(hipDeviceSynchronize());
}
