// One planted fault for each name given as the argument. Buffers that are overrun end on a page.
#include "check.h"

#include <algorithm>
#include <cassert>
#include <cstring>
#include <stdexcept>
#include <vector>

constexpr int kCount = 1024;

template <class T> static T *zeroed(size_t count) {
  T *buffer;
  check(hipMalloc(&buffer, count * sizeof(T))); // mark: allocate
  check(hipMemset(buffer, 0, count * sizeof(T)));
  return buffer;
}

struct Cell {
  float heat, flow, mass, age;
};

struct Mesh {
  int count;
  struct {
    Cell *cells;
    float *weights;
  } data;
};

struct Node {
  Node *next;
  int value;
};

__global__ void member(char tag, Mesh mesh, int shift) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  mesh.data.cells[i + shift].mass = tag; // mark: member
}

__global__ void null_weights(Mesh mesh, const float *optional) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  mesh.data.weights[i] = optional ? optional[i] : 1; // mark: null_weights
}

__global__ void chase(const Node *nodes, const float *optional, int *out) {
  const Node *node = nodes[threadIdx.x].next;
  const_cast<Node *>(node)->value = optional ? 1 : 2; // mark: chase
}

__global__ void tile(float *image, int width) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  image[(y + 1) * width + x] = 1; // mark: tile
}

__global__ void shift(float *out, int by) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i + by] = 1; // mark: shift
}

// An atomic that puts its result in the registers that held its address, as a compiler is free to do.
#ifdef OVERWRITING_ATOMICS
#define atomicAdd(address, value)                                                                    \
  do {                                                                                               \
    void *target = address;                                                                          \
    asm volatile("flat_atomic_add v2, v[2:3], %1 sc0\n s_nop 0\n s_waitcnt vmcnt(0) lgkmcnt(0)"      \
                 : "+{v[2:3]}"(target) : "v"(value) : "memory");                                     \
  } while (0)
#endif

__global__ void histogram(const int *keys, int *bins) {
  int key = keys[blockIdx.x * blockDim.x + threadIdx.x];
  atomicAdd(&bins[key], 1); // mark: histogram
}

__device__ __attribute__((noinline)) void put(double *row, int column) {
  row[column] = 2; // mark: put
}

__global__ void fill(const float *unused, double *matrix, int by) {
  put(matrix, blockIdx.x * blockDim.x + threadIdx.x + by); // mark: fill
}

template <class Body> __global__ void for_each(Body body) { body(blockIdx.x * blockDim.x + threadIdx.x); }

__global__ void split(float *low, float *high) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (blockIdx.x < 3) atomicAdd(&low[i], 1); // mark: low
  else if (blockIdx.x < 8) high[i] = 2;      // mark: high
}

__global__ void header(float *out) {
  float least = std::min(out[threadIdx.x + kCount], out[0]); // mark: header
  out[threadIdx.x] = least;
}

__device__ int depth_of(int n) { return n ? depth_of(n - 1) + 1 : 0; }

__global__ void descend(float *out, int n) { *out = depth_of(n); }

__global__ void checked(int limit) {
  assert(threadIdx.x % 64 < limit); // mark: checked
}

__global__ void trapped() {
  if (threadIdx.x == 5) __builtin_trap(); // mark: trapped
}

__global__ void illegal() {
  asm volatile(".long 0xffffffff"); // mark: illegal
}

static int divide(int by) { return 100 / by; } // mark: divide

int main(int argc, char **argv) {
  auto is = [&](const char *name) { return argc > 1 && !strcmp(argv[1], name); };
  float *out = zeroed<float>(kCount);
  std::vector<float> on_host(kCount);

  if (is("member")) member<<<4, 256>>>('a', Mesh{kCount, {zeroed<Cell>(kCount), out}}, 2);
  if (is("null")) null_weights<<<1, 64>>>(Mesh{kCount, {zeroed<Cell>(kCount), nullptr}}, nullptr);
  if (is("chase")) chase<<<1, 64>>>(zeroed<Node>(64), nullptr, zeroed<int>(64));
  if (is("tile")) tile<<<dim3(1, 4), dim3(16, 16)>>>(out, 16);
  if (is("partial")) shift<<<1, 100>>>(out, kCount - 90);
  if (is("negative")) shift<<<4, 256>>>(out, -3);
  if (is("wild")) shift<<<1, 64>>>(reinterpret_cast<float *>(0xdeadbeefdeadbee0), 0);
  if (is("host")) shift<<<1, 64>>>(on_host.data(), 0);
  if (is("freed")) {
    shift<<<1, 64>>>(out, 0);
    check(hipFree(out)); // mark: free
    shift<<<1, 64>>>(out, 0);
  }
  if (is("atomic")) {
    std::vector<int> data(256);
    data[70] = data[75] = kCount;
    int *keys = zeroed<int>(256);
    check(hipMemcpy(keys, data.data(), 256 * sizeof(int), hipMemcpyHostToDevice));
    histogram<<<1, 256>>>(keys, zeroed<int>(kCount));
  }
  if (is("function")) fill<<<4, 256>>>(out, zeroed<double>(kCount), 4);
  if (is("lambda")) {
    for_each<<<4, 256>>>([=] __device__(int i) {
      out[i + 1] = 3; // mark: lambda
    });
  }
  if (is("split")) split<<<10, 256>>>(nullptr, nullptr);
  if (is("header")) header<<<1, 64>>>(out);
  if (is("recursion")) descend<<<1, 1>>>(out, 1 << 20);
  if (is("assert")) checked<<<2, 128>>>(62);
  if (is("trap")) trapped<<<1, 64>>>();
  if (is("illegal")) illegal<<<1, 128>>>();
  check(hipDeviceSynchronize()); // mark: synchronize

  if (is("host-null")) static_cast<volatile Node *>(nullptr)->value = 1; // mark: host_null
  if (is("host-divide")) return divide(argc - 2);
  if (is("host-assert")) assert(argc == 0); // mark: host_assert
  if (is("host-throw")) throw std::runtime_error("no luck"); // mark: host_throw
  if (is("hip-error")) (void)hipMalloc(&out, size_t(1) << 60); // mark: hip_error
}
