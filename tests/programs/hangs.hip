// Kernels that do not end, one for each kind of hang. The first argument picks one; the second is the
// number of workgroups. With it, all the waves of `divergent` start before the program says "launched".
#include <sys/epoll.h>
#include <unistd.h>

#include <cstring>

#include "check.h"

constexpr long long kForEver = 1LL << 60;
constexpr int kWords = 4096;
constexpr int kArrivals = 3;

__global__ void retry(volatile int *memory, long long) {
  int tries = 0;
  while (memory[1] == 0) ++tries; // mark: retry
  memory[2] = tries;
}

__global__ void bounded_retry(volatile int *memory, long long limit) {
  long long tries = 0;
  while (memory[1] == 0 && tries < limit) ++tries; // mark: bounded_retry
  memory[2] = tries;
}

// The first lane takes the lock, and cannot release it while the other lanes of its wave spin.
__global__ void lock(volatile int *memory, long long) {
  while (atomicCAS((int *)memory + 1, 0, 1) != 0) {} // mark: lock
  memory[2] += 1;
  atomicExch((int *)memory + 1, 0);
}

__global__ void sleepy(volatile int *memory, long long) {
  while (memory[1] == 0) __builtin_amdgcn_s_sleep(8); // mark: sleepy
}

__global__ void back_off(volatile int *memory, long long limit) {
  while (memory[1] == 0) { // mark: back_off
    for (int nap = 0; nap < limit >> 52; ++nap) __builtin_amdgcn_s_sleep(1);
  }
}

__device__ __attribute__((noinline)) int peek(volatile int *flag) {
  return *flag; // mark: calling
}

__global__ void calling(volatile int *memory, long long) {
  while (peek(memory + 1) == 0) {}
}

__device__ __attribute__((noinline)) void await(volatile int *flag) {
  while (*flag == 0) {} // mark: nested
}

__global__ void nested(volatile int *memory, long long) {
  await(memory + 1);
  memory[2] = 1;
}

__global__ void shared_flag(volatile int *memory, long long) {
  __shared__ volatile int flag;
  flag = memory[1];
  __syncthreads();
  while (flag == 0) {} // mark: shared_flag
}

// Half of the workgroup waits at a barrier that the other half reaches only after the flag is raised.
__global__ void divergent(volatile int *memory, long long) {
  if (threadIdx.x % 64 == 0) atomicAdd((int *)memory + kArrivals, 1);
  if (threadIdx.x < 64) {
    __syncthreads(); // mark: divergent barrier
    memory[1] = 1;
  } else {
    while (memory[1] == 0) {} // mark: divergent
    __syncthreads();
  }
}

__global__ void in_step(volatile int *memory, long long) {
  while (memory[1] == 0) __syncthreads(); // mark: in_step
}

__global__ void idle(volatile int *, long long limit) {
  while (limit != 0) asm volatile("s_nop 1"); // mark: idle
}

__global__ void scan(volatile int *memory, long long limit) {
  int sum = 0;
  for (long long i = 0; i < limit; ++i) sum += memory[i % kWords]; // mark: scan
  memory[2] = sum;
}

__global__ void reread(volatile int *memory, long long limit) {
  for (long long i = 0; i < limit + memory[1]; ++i) {} // mark: reread
}

__global__ void cancellable(volatile int *memory, long long limit) {
  unsigned x = threadIdx.x;
  for (long long i = 0; i < limit && memory[1] == 0; ++i) x = x * 1664525u + 1013904223u; // mark: cancellable
  memory[2] = x;
}

__global__ void rounds(volatile int *memory, long long limit) {
  for (long long i = 0; i < limit; ++i) { memory[threadIdx.x] += 1; __syncthreads(); } // mark: rounds
}

__global__ void brief(volatile int *memory) { memory[threadIdx.x] += 1; }

#define KERNEL(name) {#name, name}
const struct {
  const char *name;
  void (*kernel)(volatile int *, long long);
} kKernels[] = {KERNEL(retry),   KERNEL(bounded_retry), KERNEL(lock),        KERNEL(sleepy),    KERNEL(back_off),
                KERNEL(calling), KERNEL(nested),        KERNEL(shared_flag), KERNEL(divergent), KERNEL(in_step),
                KERNEL(idle),    KERNEL(scan),          KERNEL(reread),      KERNEL(cancellable), KERNEL(rounds)};

int main(int argc, char **argv) {
  int *memory;
  check(argc > 2 ? hipHostMalloc(&memory, kWords * sizeof(int)) : hipMalloc(&memory, kWords * sizeof(int)));
  check(hipMemset(memory, 0, kWords * sizeof(int)));
  for (auto [name, kernel] : kKernels) {
    if (argc < 2 || strcmp(argv[1], name) != 0) continue;
    kernel<<<argc > 2 ? atoi(argv[2]) : 1, 128>>>(memory, kForEver);
    volatile int *arrivals = memory + kArrivals;
    while (kernel == divergent && argc > 2 && *arrivals < 2 * atoi(argv[2])) usleep(1000);
    fputs("launched\n", stderr);
    check(hipDeviceSynchronize());
  }
  for (bool first = true; argc > 1 && strcmp(argv[1], "brief") == 0; first = false) {
    brief<<<1, 64>>>(memory);
    check(hipDeviceSynchronize());
    if (first) fputs("launched\n", stderr);
  }
  if (argc > 1 && strcmp(argv[1], "late") == 0) {
    brief<<<1, 64>>>(memory + 64);
    check(hipDeviceSynchronize());
    fputs("not launched yet\n", stderr);
    // A debugger's stop ends this wait, so the kernel begins after two samples.
    epoll_event event;
    for (int stops = 0; stops < 2; ++stops) epoll_wait(epoll_create1(0), &event, 1, -1);
    sleepy<<<1, 128>>>(memory, kForEver);
    check(hipDeviceSynchronize());
  }
  fputs("launched nothing\n", stderr);
  pause(); // mark: host
}
