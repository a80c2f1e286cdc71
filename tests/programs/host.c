// A host program for plain GDB. It measures a box, then does what its
// first argument says:
//   (nothing)      exits with 0
//   exit CODE      exits with CODE
//   show ARGS...   prints its arguments, folder and HOST_* variables
//   echo           copies standard input to standard output
//   segfault       writes through a null pointer
//   wait           waits for ever
//   block-sigint   blocks SIGINT and waits for ever
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

extern char **environ;

struct box {
  const char *name;
  int sides[3];
  double density;
};

static int multiply(int left, int right) {
  int product = left * right; // mark: multiply
  return product;
}

static int area(const struct box *box) {
  return multiply(box->sides[0], box->sides[1]); // mark: area
}

static int volume(const struct box *box) {
  int base = area(box); // mark: volume
  return base * box->sides[2]; // mark: after-area
}

static int show(char **arguments) {
  for (int i = 0; arguments[i]; i++) printf("arg %d: [%s]\n", i, arguments[i]);
  char folder[PATH_MAX];
  if (!getcwd(folder, sizeof folder)) return 1;
  printf("cwd: [%s]\n", folder);
  for (char **entry = environ; *entry; entry++)
    if (strncmp(*entry, "HOST_", 5) == 0) printf("env: [%s]\n", *entry);
  return 0;
}

static int echo(void) {
  char line[4096];
  while (fgets(line, sizeof line, stdin)) printf("echo: %s", line);
  puts("end of input");
  return 0;
}

static int store(volatile int *target) {
  *target = 1; // mark: segfault
  return 0;
}

static _Noreturn void wait_for_ever(void) {
  // Lets a debugger that is not an ancestor attach under Yama.
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  printf("waiting as pid %d\n", getpid());
  for (;;) pause(); // mark: wait
}

static void block_sigint(void) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigprocmask(SIG_BLOCK, &signals, NULL);
}

int main(int argc, char **argv) {
  setvbuf(stdout, NULL, _IOLBF, 0); // mark: main
  struct box crate = {"crate", {2, 3, 7}, 0.5};
  int size = volume(&crate); // mark: call
  printf("volume %d\n", size); // mark: print
  if (argc < 2) return 0;

  const char *mode = argv[1];
  if (strcmp(mode, "exit") == 0 && argc == 3) return atoi(argv[2]);
  if (strcmp(mode, "show") == 0) return show(argv + 2);
  if (strcmp(mode, "echo") == 0) return echo();
  if (strcmp(mode, "segfault") == 0) return store(NULL);
  if (strcmp(mode, "wait") == 0) wait_for_ever();
  if (strcmp(mode, "block-sigint") == 0) {
    block_sigint();
    wait_for_ever();
  }
  fprintf(stderr, "host: unknown mode %s\n", mode);
  return 2;
}
