// A NaN that is seen long after it was made. A window slides along a sequence, and each row attends to the keys inside
// it. At step 37 the window leaves one row with no key: all its scores are -inf, and so is their maximum.
#include <hip/hip_runtime.h>

#include <cmath>
#include <cstdio>

constexpr int rows = 128;
constexpr int keys = 8;
constexpr int steps = 100;

__global__ void attend(const float *scores, float *weights, int start) {
  int row = blockIdx.x * blockDim.x + threadIdx.x;
  float masked[keys], top = -INFINITY;
  for (int key = 0; key < keys; key++) {
    bool visible = key >= (row == 101 ? start - 29 : row % keys);
    masked[key] = visible ? scores[row * keys + key] : -INFINITY;
    top = fmaxf(top, masked[key]);
  }
  for (int key = 0; key < keys; key++) {
    float shifted = masked[key] - top;
    weights[row * keys + key] = expf(shifted);
  }
}

__global__ void update(float *scores, const float *weights) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  scores[i] += 0.01f * weights[i];
}

int main() {
  static float host[rows * keys];
  for (int i = 0; i < rows * keys; i++) host[i] = i % 13 / 4.0f;
  float *scores, *weights;
  if (hipMalloc(&scores, sizeof host) || hipMalloc(&weights, sizeof host)) return 2;
  if (hipMemcpy(scores, host, sizeof host, hipMemcpyHostToDevice)) return 2;

  for (int step = 0; step < steps; step++) {
    attend<<<rows / 64, 64>>>(scores, weights, step);
    update<<<rows * keys / 256, 256>>>(scores, weights);
  }

  if (hipMemcpy(host, scores, sizeof host, hipMemcpyDeviceToHost)) return 2;
  float loss = 0;
  for (float score : host) loss += score;
  printf("loss %g\n", loss);
}
