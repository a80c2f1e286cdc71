// Holds the value of API_TOKEN in several ways, prints it, and crashes. With an argument, it waits instead.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static int log_in(const char* token, int waits) {
  const char* middle = token + 5;
  char copy[64] = {0};
  strncpy(copy, token, sizeof copy - 1);
  unsigned char bytes[24];
  memcpy(bytes, middle, sizeof bytes);
  fprintf(stderr, "logging in with %s\n", copy);
  while (waits) {
    pause();
  }
  return *(volatile int*)0 + bytes[0];
}

int main(int count, char** arguments) {
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  return log_in(getenv("API_TOKEN"), count > 1 && strcmp(arguments[1], "wait") == 0);
}
