/* What a trace says of this process: its job and rank, its program, and the versions around it. No
 * argument, and no variable outside a fixed list, is ever passed on. */
#pragma once

#include "trace/header.h"

/* Fills in everything but the file's layout and the times. */
void process_identify(struct identity *identity);
/* Whether the job that process_identify named may have other processes. */
bool process_may_have_siblings(void);

typedef void note_sink(const char *key, const char *value);

/* The program, its script and the listed variables. */
void process_describe_launch(note_sink *sink);
/* The CUDA libraries, and the Python packages beside any loaded extension. It reads folders, so it
 * may be slow. For one thread only; a later call adds what has been loaded since. */
void process_describe_versions(note_sink *sink);
