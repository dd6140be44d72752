/* `cutrace run` and `cutrace lib-path`: finding the recorder, and starting a program with it. Each
 * function returns an exit status. */
#pragma once

/* Replaces this process with the program, so it returns only if that fails. */
int run_command(char **words);
int lib_path_command(void);
/* Puts the recorder first in LD_PRELOAD, for the programs that this process starts. */
int preload_recorder(void);
