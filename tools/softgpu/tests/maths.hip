// AMD's maths library against the host's, up to arguments whose reduction needs all of 2/pi.
#include "check.h"
#include <cmath>

constexpr int kResults = 16;

template <class T> __host__ __device__ void evaluate(T x, T *out) {
  using namespace std;
  T small = fmod(x, T(3));
  const T results[kResults] = {sin(x),     cos(x),      tan(x),      log(x),     sqrt(x),       cbrt(x),
                               atan(x),    small,       exp(small),  erf(small), tanh(small),   pow(small, small),
                               asinh(x),   log1p(small), hypot(x, small), tgamma(1 + small)};
  for (int i = 0; i < kResults; ++i) out[i] = results[i];
}

template <class T> __global__ void evaluate_all(const T *x, T *out) {
  evaluate(x[threadIdx.x], out + threadIdx.x * kResults);
}

template <class T> void compare(int largest_exponent, T tolerance) {
  T *x = managed<T>(64), *device = managed<T>(64 * kResults), host[kResults];
  for (int i = 0; i < 64; ++i) x[i] = std::ldexp(T(0.1) + i / T(71), i * i * largest_exponent / (63 * 63));
  evaluate_all<<<1, 64>>>(x, device);
  finish();
  for (int i = 0; i < 64; ++i) {
    evaluate(x[i], host);
    for (int k = 0; k < kResults; ++k)
      if (T got = device[i * kResults + k]; !(std::abs(got - host[k]) <= tolerance * (1 + std::abs(host[k]))))
        printf("result %d of %g: %.17g, not %.17g\n", k, x[i], got, host[k]);
  }
}

int main() {
  compare<float>(120, 1e-5f);
  compare<double>(1020, 1e-13);
  puts("ok");
}
