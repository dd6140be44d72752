/* This process's place in a job. */
#pragma once

#include "trace/header.h"

/* Fills in everything but the file's layout and the times. */
void process_identify(struct identity *identity);
/* Whether the job that process_identify named may have other processes. */
bool process_may_have_siblings(void);
/* This process, or for a child that multiprocessing spawned, the one whose script it runs. */
uint64_t process_with_script(void);
