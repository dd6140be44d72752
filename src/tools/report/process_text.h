/* One process's report as text, for `cutrace report` and for the page. */
#pragma once

#include "tools/input/view.h"

/* With no moment `asked`, shows the last OOM, or else the peak. With `replays`, tries allocator
 * settings on a fragmented OOM. Says in `problem` why it cannot show the moment. */
void process_text(struct buffer *out, struct trace *trace, const struct moment *asked, bool replays,
                  struct buffer *problem);
