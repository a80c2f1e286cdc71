// Starts to use a GPU as the runtime does, by the route that its argument names, and then says that it ran on.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void *open_device(void *unused) {
  open("/dev/kfd", O_RDWR | O_CLOEXEC);
  printf("ran on\n");
  fflush(stdout);
  return unused;
}

int main(int argc, char **argv) {
  const char *route = argc > 1 ? argv[1] : "open";
  if (!strcmp(route, "open")) {
    open_device(NULL);
  } else if (!strcmp(route, "openat")) {
    openat(AT_FDCWD, "/dev/kfd", O_RDWR);
    printf("ran on\n");
  } else if (!strcmp(route, "threads")) {
    pthread_t other;
    pthread_create(&other, NULL, open_device, NULL);
    open_device(NULL);
    pthread_join(other, NULL);
  } else if (!strcmp(route, "fork")) {
    open_device(NULL);
    if (fork() == 0) open_device(NULL);
    wait(NULL);
  } else if (!strcmp(route, "no-gpu")) {
    // The probe must not make it seem that there is a HIP, nor change what RTLD_NEXT finds.
    void *hip = dlsym(RTLD_DEFAULT, "hipMalloc");
    printf("hipMalloc %s\n", hip ? "found" : dlerror() ? "missing" : "missing with no error");
    printf("puts %s\n", dlsym(RTLD_NEXT, "puts") ? "found" : "missing");
    printf("null %s\n", open("/dev/null", O_RDWR) >= 0 ? "opened" : "not opened");
  } else {
    // The path of a HIP runtime, which is loaded as Python loads an extension.
    int (*count_devices)(int *) = dlsym(dlopen(route, RTLD_NOW | RTLD_LOCAL), "hipGetDeviceCount"), count;
    count_devices(&count);
    printf("ran on\n");
  }
}
