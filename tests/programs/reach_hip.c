// Makes HIP calls by the route that its argument names, and then aborts. It declares them itself, so that it can be
// run against any runtime. With -DLINKED it is linked against one, and with -DPLUGIN too it is a library that is.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  unsigned x, y, z;
} dim3;
typedef int Launch(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **, void **);
typedef int GetProcAddress(const char *, void **, int, unsigned long, int *);

// There is no kernel, so it fails. The last five arguments are on the stack.
static void launch_with(Launch *launch) {
  if (launch(NULL, 2, 3, 4, 5, 6, 7, 128, NULL, NULL, NULL) != 0) abort(); // mark: launch
}

#ifdef LINKED
Launch hipModuleLaunchKernel;
int __hipPushCallConfiguration(dim3, dim3, size_t, void *);

void run(void) { launch_with(hipModuleLaunchKernel); }
#endif

#ifndef PLUGIN
int main(int argc, char **argv) {
#ifdef LINKED
  // Where there is no GPU, this first half of a <<<>>> fails.
  if (argc > 1) return !__hipPushCallConfiguration((dim3){2, 1, 1}, (dim3){64, 1, 1}, 0, NULL); // mark: chevrons
  run();
#else
  void *library = dlopen(argv[2], RTLD_NOW | RTLD_LOCAL);
  if (!strcmp(argv[1], "plugin")) ((void (*)(void))dlsym(library, "run"))();
  if (!strcmp(argv[1], "dlsym")) launch_with(dlsym(library, "hipModuleLaunchKernel"));
  void *found;
  ((GetProcAddress *)dlsym(library, "hipGetProcAddress"))("hipModuleLaunchKernel", &found, 600, 0, NULL);
  launch_with(found);
#endif
}
#endif
