// How memory is laid out.  Usage: layout packed|apart|pinned|peer|no-peer|copy|blit
#include "check.h"
#include <fstream>
#include <string>
#include <sys/mman.h>

constexpr size_t kPage = 4096, kBlock = 2 << 20;

__global__ void store(char *target) { *target = 42; }

static char *device(size_t bytes) {
  char *memory;
  CHECK(hipMalloc(&memory, bytes));
  return memory;
}

static bool mapped(char *page) { return msync(page, kPage, MS_ASYNC) == 0; }

static void packed() {
  char *a = device(100), *b = device(kPage + 1), *c = device(8);
  EXPECT(size_t(a) % kBlock == 0 && b == a + kPage && c == b + 2 * kPage);
  EXPECT(mapped(a + kBlock - kPage) && !mapped(a + kBlock) && !mapped(a - kPage));
  CHECK(hipFree(b));
  EXPECT(mapped(b) && hipFree(b) == hipErrorInvalidValue && hipGetLastError() && device(8) == b);
  char *large = device(kBlock + 1);
  EXPECT(mapped(large + 2 * kBlock - kPage) && !mapped(large + 2 * kBlock));
  CHECK(hipFree(large));
  EXPECT(!mapped(large));
  for (char *buffer : {a, c, b}) CHECK(hipFree(buffer));
  EXPECT(mapped(a) && device(kBlock - kPage) == a);
}

static void apart() {
  char *a = device(100), *b = device(100);
  EXPECT(!mapped(a - kPage) && !mapped(a + kPage) && !mapped(b + kPage));
  CHECK(hipFree(a));
  EXPECT(!mapped(a));
}

static void pinned() {
  char *memory, start[32];
  CHECK(hipHostMalloc(&memory, 100));
  store<<<1, 1>>>(memory);
  finish();
  EXPECT(*memory == 42);
  snprintf(start, sizeof start, "%zx-", size_t(memory));
  std::ifstream maps("/proc/self/smaps");
  std::string line;
  while (getline(maps, line) && line.find(start) != 0) {}
  EXPECT(line.find("rw-p") != line.npos);
  while (getline(maps, line) && line.find("VmFlags") != 0) {}
  EXPECT(line.find(" dc") != line.npos);
}

static void use_from_other_gpu(bool enable) {
  char *memory = device(8);
  CHECK(hipSetDevice(1));
  if (enable) CHECK(hipDeviceEnablePeerAccess(0, 0));
  store<<<1, 1>>>(memory);
}

static void copy_from_unmapped_pages() {
  void *pages = mmap(nullptr, 2 * kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  char *memory = device(2 * kPage);
  CHECK(hipHostRegister(pages, 2 * kPage, 0));
  munmap(pages, 2 * kPage);
  CHECK(hipMemcpy(memory, pages, 2 * kPage, hipMemcpyHostToDevice));
}

static void blit() {
  constexpr size_t kBytes = 100006;
  char *a = device(2 * kBytes), *b = device(2 * kBytes);
  for (size_t offset : {0, 2}) {
    CHECK(hipMemset(a, 0, 2 * kBytes));
    CHECK(hipMemset(b, 1, 2 * kBytes));
    CHECK(hipMemsetD16(a + offset, 0x0302, kBytes / 2));
    CHECK(hipMemcpy(b + offset, a + offset, kBytes + 1, hipMemcpyDeviceToDevice));
    for (size_t i = 0; i < kBytes; ++i) EXPECT(b[offset + i] == 2 + i % 2);
    EXPECT(b[offset + kBytes] == 0 && b[offset + kBytes + 1] == 1);
  }
}

int main(int, char **argv) {
  std::string mode = argv[1];
  if (mode == "packed") packed();
  if (mode == "apart") apart();
  if (mode == "pinned") pinned();
  if (mode == "peer" || mode == "no-peer") use_from_other_gpu(mode == "peer");
  if (mode == "copy") copy_from_unmapped_pages();
  if (mode == "blit") blit();
  finish();
  puts("ok");
}
