// rocThrust, and through it rocPRIM, against the standard library.
#include "check.h"
#include <algorithm>
#include <numeric>
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sort.h>
#include <vector>

int main() {
  std::vector<int> expected(5000), got(5000);
  for (int i = 0; i < 5000; ++i) expected[i] = i * 7919 % 1013 - 500;
  thrust::device_vector<int> values(expected.begin(), expected.end());

  EXPECT(thrust::reduce(values.begin(), values.end()) == std::accumulate(expected.begin(), expected.end(), 0));
  thrust::sort(values.begin(), values.end());
  thrust::inclusive_scan(values.begin(), values.end(), values.begin());
  std::sort(expected.begin(), expected.end());
  std::partial_sum(expected.begin(), expected.end(), expected.begin());
  thrust::copy(values.begin(), values.end(), got.begin());
  EXPECT(got == expected);
  puts("ok");
}
