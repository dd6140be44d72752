/* Reads the CUTRACE_* variables, for the recorder and the CLI alike. For a bad value a function
 * appends the reason to `problem`, and returns the default. */
#pragma once

#include "base/bytes.h"

#define DEFAULT_FOLDER "cutrace-out"

enum part { PART_DRIVER, PART_TENSOR, PART_NATIVE, PART_PYTHON, PART_NVML, PART_HOLDERS, PARTS };

extern const char *const part_names[PARTS];

/* The job's own variables that a trace and a bundle may hold, up to a NULL. */
extern const char *const recorded_variables[];

/* CUTRACE_DIR, under `base` if it is relative and that is given. The caller frees it. */
char *trace_folder_setting(const char *base);
/* If `folder` belongs to another user and is not writable, returns FOLDER-UID for this user, which
 * may not exist yet. Otherwise NULL. The caller frees it. */
char *trace_folder_of_own(const char *folder);
uint64_t trace_size_setting(struct buffer *problem);
/* CUTRACE_OFF, as a bit for each part. An empty `unknown` gets the first word that names none, for
 * the format UNKNOWN_PART. With no `unknown` it allocates nothing. */
unsigned parts_off_setting(struct buffer *unknown);
#define UNKNOWN_PART \
    "CUTRACE_OFF: \"%s\" is none of driver, tensor, native, python, nvml and holders"
