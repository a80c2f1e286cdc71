// The kernel that faults is rocThrust's, and holds no line of this file.
#include <thrust/device_vector.h>
#include <thrust/gather.h>

int main() {
  thrust::device_vector<int> values(1024, 1), indices(64, 1 << 28), picked(64);
  thrust::gather(indices.begin(), indices.end(), values.begin(), picked.begin()); // mark: gather
}
