// rocThrust sorts floats through their bits, in scratch buffers that nothing has initialised.
#include <thrust/device_vector.h>
#include <thrust/sort.h>

#include <cstdio>
#include <vector>

int main() {
  std::vector<float> values(5000);
  for (size_t i = 0; i < values.size(); i++) values[i] = int(i * 7919 % 1001) - 500;
  thrust::device_vector<float> keys(values.begin(), values.end());
  thrust::sort(keys.begin(), keys.end());
  thrust::copy(keys.begin(), keys.end(), values.begin());
  printf("%g %g %g\n", values[0], values[2500], values.back());
}
