// A wrong value: this softmax does not subtract the row's maximum,
// so one large score overflows and its probability is NaN.
#include <hip/hip_runtime.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>

constexpr int workgroups = 128;
constexpr int width = 256;
constexpr int count = workgroups * width;

// Each wave turns one row of scores into probabilities.
__global__ void softmax(const float *scores, float *out) {
  int i = blockIdx.x * width + threadIdx.x;
  float score = scores[i];
  float weight = expf(score);

  float total = weight;
  for (int step = warpSize / 2; step > 0; step /= 2)
    total += __shfl_xor(total, step);

  float p = weight / total;
  out[i] = p;
}

static void check(hipError_t error) {
  if (error == hipSuccess) return;
  fprintf(stderr, "softmax: %s\n", hipGetErrorString(error));
  exit(2);
}

int main() {
  float *scores, *out;
  check(hipHostMalloc(&scores, count * sizeof(float)));
  check(hipHostMalloc(&out, count * sizeof(float)));
  for (int i = 0; i < count; i++) scores[i] = i % 64 / 16.0f;
  scores[869] = 96;

  softmax<<<workgroups, width>>>(scores, out);
  check(hipDeviceSynchronize());

  int bad = 0;
  for (int i = 0; i < count; i++) bad += std::isnan(out[i]);
  printf("NaN in %d of %d probabilities\n", bad, count);
  return bad == 0 ? 0 : 1;
}
