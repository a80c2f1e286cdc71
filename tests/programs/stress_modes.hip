// One of many copies in a stress run. Usage: crowd MODE [COUNT]
//   fork COUNT     forks COUNT children, and each launches the kernel
// In the other modes the first copy to create the file `odd-one` goes wrong:
//   early          aborts before main
//   crash          writes through a null pointer before the kernel
//   fault          does so in the kernel
//   hang           waits for ever before the kernel
//   spin           launches a kernel that never ends
//   exit           exits with 3 after the kernel
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>

#include "check.h"

static bool is_odd_one;

__global__ void work(volatile int *cell, bool spin) {
  *cell = 1;
  while (spin && *cell == 1) __builtin_amdgcn_s_sleep(64); // mark: spin
}

// glibc gives constructors the arguments of main.
__attribute__((constructor)) static void draw_lots(int argc, char **argv) {
  is_odd_one = open("odd-one", O_CREAT | O_EXCL | O_CLOEXEC, 0600) >= 0;
  if (is_odd_one && argc > 1 && strcmp(argv[1], "early") == 0) abort();
}

static void stumble(volatile int *target) {
  *target = 1; // mark: crash
}

static int launch(const char *mode) {
  auto is = [&](const char *name) { return is_odd_one && strcmp(mode, name) == 0; };
  printf("%s on device %s\n", is_odd_one ? "odd one" : "one of the crowd", getenv("ROCR_VISIBLE_DEVICES"));
  fflush(stdout);
  if (is("crash")) stumble(nullptr);
  while (is("hang")) pause();
  int *cell;
  check(hipMalloc(&cell, sizeof(int)));
  work<<<1, 1>>>(is("fault") ? nullptr : cell, is("spin"));
  check(hipDeviceSynchronize());
  return is("exit") ? 3 : 0;
}

int main(int argc, char **argv) {
  if (argc < 3) return launch(argc > 1 ? argv[1] : "");
  for (int child = 0; child < atoi(argv[2]); child++)
    if (fork() == 0) return launch("");
  int status, failures = 0;
  while (wait(&status) > 0) failures += status != 0;
  return failures > 0;
}
