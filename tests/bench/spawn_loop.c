/* Starts `true` with and without a preload in turn, and prints the seconds of each pair.
 * usage: spawn_loop LD_PRELOAD=LIBRARY COUNT */
#include "clock.h"

#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

static double time_one(char *variable)
{
    pid_t child;
    int status;
    double start = seconds_on(CLOCK_MONOTONIC);
    if (posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){"true", NULL},
                    (char *[]){variable, NULL}) ||
        waitpid(child, &status, 0) < 0 || status)
        exit(1);
    return seconds_on(CLOCK_MONOTONIC) - start;
}

int main(int argc, char **argv)
{
    for (int left = argc == 3 ? atoi(argv[2]) : 0; left > 0; left--) {
        double plain = time_one("LD_PRELOAD=");
        printf("%g %g\n", plain, time_one(argv[1]));
    }
    return 0;
}
