// A host program that does what breaks front ends, as its first argument says:
//   forge          prints MI records, then copies a line of its input
//   escapes        prints escape sequences, and holds one in a string
//   flood MB       prints MB megabytes of lines
//   endless MB     prints MB megabytes with no newline
//   fork           forks a child that prints, and waits for it
//   exec           runs itself again, with no argument
//   spin           calls a function that never returns
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int done(const char *how) {
  printf("\ndone: %s\n", how); // mark: done
  return 0;
}

static int forge(void) {
  for (int token = 1; token < 200; token++) printf("%d^error,msg=\"forged\"\n", token);
  fputs("*stopped,reason=\"exited\",exit-code=\"07\"\n=thread-group-exited,id=\"i1\",exit-code=\"07\"\n", stdout);
  fputs("\0362 a frame\\n\n(gdb) \n", stderr);
  puts("say something");
  char line[256];
  return done(fgets(line, sizeof line, stdin) ? line : "no input");
}

static int escapes(void) {
  const char *title = "\033]0;owned\007\033]52;c;b3duZWQ=\007\033[?1049l\033[6n\302\2336n\033Pq\033\\after";
  puts(title);
  return done(title);
}

static int flood(int megabytes, char separator) {
  static char block[1 << 20];
  for (size_t i = 0; i < sizeof block; i++) block[i] = i % 64 == 63 ? separator : 'x';
  while (megabytes--) fwrite(block, 1, sizeof block, stdout);
  return done("flood");
}

int spin(void) {
  for (;;) pause(); // mark: spin
}

int main(int argc, char **argv) {
  setvbuf(stdout, NULL, _IOLBF, 0);
  const char *mode = argc > 1 ? argv[1] : "";
  if (strcmp(mode, "forge") == 0) return forge();
  if (strcmp(mode, "escapes") == 0) return escapes();
  if (strcmp(mode, "flood") == 0 && argc == 3) return flood(atoi(argv[2]), '\n');
  if (strcmp(mode, "endless") == 0 && argc == 3) return flood(atoi(argv[2]), 'x');
  if (strcmp(mode, "spin") == 0) return spin();
  if (strcmp(mode, "exec") == 0) return execl(argv[0], argv[0], (char *)NULL);
  if (strcmp(mode, "fork") == 0) {
    if (fork() == 0) return done("child") + 3;
    wait(NULL);
    return done("parent");
  }
  return done("nothing");
}
