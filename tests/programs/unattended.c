// What programs do in normal life, and a few ways to end. The first argument picks one.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile sig_atomic_t caught;

static void count(int number) { caught += number != 0; }

int main(int argc, char **argv) {
  const char *mode = argc > 1 ? argv[1] : "";
  if (strcmp(mode, "copy") == 0) {
    for (int byte; (byte = getchar()) != EOF;) putchar(byte);
    fputs("copied\n", stderr);
  } else if (strcmp(mode, "signals") == 0) {
    int numbers[] = {SIGUSR1, SIGUSR2, SIGPIPE, SIGALRM, SIGHUP, SIGTERM, SIGINT, SIGCONT, SIGRTMIN + 2};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; ++i) {
      signal(numbers[i], count);
      raise(numbers[i]);
    }
    printf("caught %d\n", caught);
  } else if (strcmp(mode, "fork") == 0) {
    if (fork() == 0) return puts("child") < 0;
    wait(NULL);
    return system("echo grandchild");
  } else if (strcmp(mode, "inherit") == 0) {
    for (int i = 2; i < argc; ++i) printf("%s=%s\n", argv[i], getenv(argv[i]) ? getenv(argv[i]) : "unset");
    for (int number = 3; number < 32; ++number) dprintf(number, "descriptor %d\n", number);
  } else if (strcmp(mode, "crash") == 0) {
    *(volatile int *)NULL = 1; // mark: crash
  } else if (strcmp(mode, "overrun") == 0) {
    char local[8] = "";
    for (volatile char *at = local;; ++at) caught += *at;
  } else if (strcmp(mode, "wait") == 0) {
    signal(SIGUSR1, count);
    fprintf(stderr, "waiting\n");
    while (!caught) usleep(1000); // mark: wait
    puts("released");
  } else {
    return atoi(mode);
  }
}
