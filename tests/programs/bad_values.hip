// NaNs and infinities that are stored, and correct code that only makes them on the way. The argument picks one.
#include <hip/hip_bfloat16.h>
#include <hip/hip_fp16.h>

#include <cmath>
#include <string>

#include "check.h"

constexpr int count = 512, odd = 64 * 5 + 37;

// Each lane also makes a NaN that it discards, before and after the one that counts.
template <class T, class Wide> __global__ void subtract(T *out, const T *in) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  Wide x = Wide(in[i]), zero = Wide(in[0]);
  volatile Wide before = zero / zero;
  T difference = T(x - Wide(in[count + i])); // mark: subtract
  volatile Wide after = zero * x;
  out[i] = difference;
}

__global__ void halves(_Float16 *out, const _Float16 *in) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = in[i] * in[0]; // mark: halves
}

__global__ void divide(float *out, const float *in, int divisor_at) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = in[i] / float(i - divisor_at); // mark: divide
}

__global__ void scale(float *out, const float *in) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = 2 * in[i]; // mark: scale
}

struct Sums {
  int unused;
  float *total;
};
__device__ int launches;

// One wave makes the NaN, and another stores it. It also changes memory, which a repeat must first restore.
__global__ void sum_roots(Sums sums, float *in) {
  __shared__ float roots[256];
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  in[i] -= 1;
  roots[threadIdx.x] = sqrtf(in[i]); // mark: root
  __syncthreads();
  if (threadIdx.x == 0) sums.total[blockIdx.x] = roots[odd % 256] + roots[0];
  if (i == 0) launches++;
}

__global__ void through_table(float *out, float **table) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = table[0][i]++ / float(i - odd); // mark: table
}

// The NaN is made after a long loop, or in a late turn of it.
__global__ void long_sum(float *out, const float *in, int turns, int bad_turn) {
  float sum = 0, zero = in[0];
  for (int turn = 0; turn < turns; turn++) sum += zero / float(turn - bad_turn); // mark: turn
  out[threadIdx.x] = sum / zero; // mark: mean
}

__global__ void correct(float *out, const float *in) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float score = i % 3 ? in[i] : -INFINITY, p = i % 2 * in[i];
  out[i] = expf(score - 4) + sqrtf(in[0]) + (p > 0 ? p * logf(p) : 0) + 1 / score * (i % 3 == 0 ? 1 : 0);
}

// An index travels in the last member, as particle codes do it.
__global__ void tag(float4 *out) { out[threadIdx.x] = {1, 2, 3, __int_as_float(-1)}; }

template <class T> T *upload(float odd_value, float second_odd_value = 1) {
  static T host[2 * count];
  for (int i = 0; i < 2 * count; i++) host[i] = T(float(i % 7 + (i > 0)));
  host[odd] = T(odd_value), host[count + odd] = T(second_odd_value);
  T *buffer;
  check(hipMalloc(&buffer, sizeof host));
  check(hipMemcpy(buffer, host, sizeof host, hipMemcpyHostToDevice)); // mark: upload
  return buffer;
}

template <class T, class Wide> void run_subtract() {
  subtract<T, Wide><<<2, 256>>>(upload<T>(1), upload<T>(INFINITY, INFINITY));
}

int main(int, char **argv) {
  std::string mode = argv[1];
  float *out = upload<float>(1), *in = upload<float>(1), *other = upload<float>(1);
  for (int step = 0; step < 3; step++) scale<<<2, 256>>>(other, in);
  if (mode == "f32") run_subtract<float, float>();
  if (mode == "f64") run_subtract<double, double>();
  if (mode == "f16") run_subtract<__half, float>();
  if (mode == "bf16") run_subtract<hip_bfloat16, float>();
  if (mode == "half") halves<<<2, 256>>>(upload<_Float16>(1), upload<_Float16>(INFINITY));
  if (mode == "inf") divide<<<2, 256>>>(out, in, odd); // mark: launch
  if (mode == "spread") {
    in = upload<float>(0);
    for (int step = 0; step < 3; step++) divide<<<2, 256>>>(out, in, odd), scale<<<2, 256>>>(other, out);
  }
  if (mode == "host") scale<<<2, 256>>>(out, upload<float>(NAN));
  if (mode == "in-place") {
    in = upload<float>(NAN);
    scale<<<2, 256>>>(in, in);
  }
  if (mode == "lds") {
    in = upload<float>(0);
    float one = 1;
    check(hipMemcpy(in, &one, sizeof one, hipMemcpyHostToDevice));
    sum_roots<<<2, 256>>>({0, out}, in);
    int counted;
    check(hipMemcpyFromSymbol(&counted, HIP_SYMBOL(launches), sizeof counted));
    check(hipMemcpy(&one, in + 1, sizeof one, hipMemcpyDeviceToHost));
    printf("launches %d, in[1] %g\n", counted, one);
  }
  if (mode == "table") {
    float **table;
    in = upload<float>(0);
    check(hipMalloc(&table, sizeof in));
    check(hipMemcpy(table, &in, sizeof in, hipMemcpyHostToDevice));
    through_table<<<2, 256>>>(out, table);
  }
  if (mode == "after-loop") long_sum<<<1, 64>>>(out, in, 100000, -1);
  if (mode == "in-loop") long_sum<<<1, 64>>>(out, in, 100, 50);
  if (mode == "correct") {
    correct<<<2, 256>>>(out, in);
    // Neither a NaN that is overwritten nor one that is left alone is stored by the launch.
    scale<<<2, 256>>>(upload<float>(NAN, NAN), in);
    tag<<<1, 64>>>(reinterpret_cast<float4 *>(other));
  }
  check(hipDeviceSynchronize()); // mark: wait
  puts("done");
}
