// Prints what a program can tell of how it was started. With an argument, it reads a line from its terminal first.
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/personality.h>
#include <unistd.h>

extern char** environ;

int main(int count, char** arguments) {
  if (count > 1 && strcmp(arguments[1], "ask") == 0) {
    char line[64];
    FILE* terminal = fopen("/dev/tty", "r");
    puts("asking");
    if (terminal == NULL || fgets(line, sizeof line, terminal) == NULL) {
      return 1;
    }
    printf("answer: %s", line);
    pause();
  }
  for (int index = 0; index < count; index++) {
    printf("argument %d: %s\n", index, arguments[index]);
  }
  for (int number = 1; number < 32; number++) {
    struct sigaction action;
    if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN) {
      printf("ignores %d\n", number);
    }
  }
  printf("random addresses: %d\n", (personality(0xffffffff) & ADDR_NO_RANDOMIZE) == 0);
  for (char** variable = environ; *variable != NULL; variable++) {
    printf("%s\n", *variable);
  }
  return 0;
}
