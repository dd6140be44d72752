/* How a PATH becomes traces. docs/commands.md lists what it may be.
 *
 * A trace inside an archive goes by the path "FILE.zip/NAME". What has been listed is remembered,
 * so that a file is converted once. For one thread at a time. */
#pragma once

#include "tools/input/folder.h"
#include "trace/reader.h"

/* Visits each trace that `path` stands for. */
void input_list(const char *path, input_visitor *visit, void *context);

/* Makes `path` stand for a zip that is not written yet, and that must last until it is listed. */
void input_offer(const char *path, const struct buffer *zip);

/* As reader_adopt, for any path that stands for one trace. */
const char *input_open(struct reader *reader, const char *path);
/* The same, if nothing past the header will be read. */
const char *input_peek(struct reader *reader, const char *path);

/* Whether writing to `path` would replace a file that has been listed. */
bool is_input_file(const char *path);
/* Drops all that has been listed. */
void input_forget(void);
