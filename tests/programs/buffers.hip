// One bad access for each name given as the argument. All of them fault with buffers packed as ROCm packs them.
#include "check.h"

#include <cstring>

// An index that leaves any block of 2 MiB.
constexpr int kFar = 1 << 28;

template <class T> static T *zeroed(size_t count) {
  T *buffer;
  check(hipMalloc(&buffer, count * sizeof(T)));
  check(hipMemset(buffer, 0, count * sizeof(T)));
  return buffer;
}

template <class T> static T *uploaded(const T &value) {
  T *copy = zeroed<T>(1);
  check(hipMemcpy(copy, &value, sizeof value, hipMemcpyHostToDevice));
  return copy;
}

__global__ void pitched(float *out, const float *bias, int pitch) {
  int row = threadIdx.x;
  out[row * pitch] = bias[0]; // mark: pitched
}

struct Layer {
  size_t count;
  float *weights, *bias;
};

__global__ void layered(const Layer *layers, float *out, long shift) {
  out[threadIdx.x] = layers[blockIdx.x + 1].bias[threadIdx.x + shift];
}

__device__ float table[256];
__device__ float *scratch;

__global__ void look_up(float *out, int shift) { out[threadIdx.x] = table[threadIdx.x + shift]; }

__global__ void spill(float value) { scratch[threadIdx.x] = value; }

// The buffers change places in each round, and the last round goes too far.
__global__ void relax(float *front, float *back, int rounds, int shift) {
  for (int round = 0; round < rounds; round++) {
    back[threadIdx.x + (round == rounds - 1 ? shift : 0)] = front[threadIdx.x] + 1;
    float *old = front;
    front = back;
    back = old;
  }
}

// Only the wave that drew a ticket knows it, and the load overwrites that.
__global__ void draw(const float *prizes, float *out, int *tickets, int stride) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = prizes[atomicAdd(&tickets[i], 1) * stride]; // mark: draw
}

__global__ void fill(float *out, int shift) {
  out[blockIdx.x * blockDim.x + threadIdx.x + (blockIdx.x == 5 && threadIdx.x == 70 ? shift : 0)] = 1; // mark: fill
}

__global__ void both(float *optional, float *out, int shift) {
  if (optional) optional[threadIdx.x] = 1;
  out[threadIdx.x + shift] = 2; // mark: both
}

// The optimiser moves the store out of the loops, and drops its line.
__global__ void hoisted(float *out, const int *ids, int rounds) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  for (int outer = 0; outer <= rounds / 7; outer++)
    for (int inner = 0; inner <= rounds / 9; inner++)
      out[ids[i]] = 1; // mark: hoisted
}

int main(int argc, char **argv) {
  auto is = [&](const char *name) { return argc > 1 && !strcmp(argv[1], name); };
  float *out = zeroed<float>(1024), *other = zeroed<float>(1024);

  // Lane 1 is in `other`, and lane 63 is the first past the block.
  if (is("pitched")) pitched<<<1, 64>>>(out, other, (1 << 19) / 63 + 1); // mark: launch
  if (is("layered")) {
    struct Layers { Layer all[2]; } layers{{{1024, out, out}, {1024, out, other}}};
    layered<<<1, 64>>>(uploaded(layers)->all, out, kFar);
  }
  if (is("table")) look_up<<<1, 64>>>(out, kFar);
  if (is("scratch")) spill<<<1, 64>>>(1);
  if (is("relax")) relax<<<1, 64>>>(out, other, 4, kFar);
  if (is("draw") || is("draw-once")) {
    // With a marker file, only the first run has the bug.
    FILE *marker = is("draw-once") ? fopen("marker", "wx") : stdin;
    int *tickets = zeroed<int>(512);
    draw<<<4, 128>>>(other, out, tickets, 1);
    check(hipMemset(tickets, 0, 512 * sizeof(int)));
    check(hipMemset(tickets + 300, 1, marker ? 1 : 0));
    draw<<<4, 128>>>(other, out, tickets, kFar);
  }
  if (is("fill"))
    for (int launch = 1; launch <= 50; launch++) fill<<<8, 128>>>(out, launch == 40 ? kFar : 0);
  if (is("optional")) both<<<1, 64>>>(nullptr, out, kFar);
  if (is("hoisted")) hoisted<<<1, 1>>>(out, uploaded(kFar), 1);
  if (is("failed")) {
    float *huge = nullptr;
    (void)hipMalloc(&huge, size_t(1) << 60); // mark: failed
    fill<<<1, 64>>>(huge, 0);
  }
  check(hipDeviceSynchronize());
}
