#include "core/model/rename.h"

#include "core/model/profile.h"

static size_t separator_length(const char *at)
{
    return starts_with(at, " > ") ? strlen(" > ") : starts_with(at, "; ") ? strlen("; ") : 0;
}

/* A failure has its open ranges as one text. A name may hold a separator too, so the text is
 * divided by the model's list of names. */
static void rename_open_ranges(const struct model *model, struct failure *failure,
                               range_renamer *rename, void *context)
{
    if (!failure || !failure->profile.ranges)
        return;
    struct buffer renamed = {0};
    for (const char *at = failure->profile.ranges; *at;) {
        const char *longest = NULL;
        vec_each (range, &model->annotations.names) {
            size_t length = strlen(range->name);
            if (starts_with(at, range->name) && (!at[length] || separator_length(at + length)) &&
                (!longest || length > strlen(longest)))
                longest = range->name;
        }
        longest = longest ? longest : at;
        rename(context, &renamed, longest);
        at += strlen(longest);
        buffer_append(&renamed, at, separator_length(at));
        at += separator_length(at);
    }
    free(failure->profile.ranges);
    failure->profile.ranges = (char *)buffer_string(&renamed);
}

void model_rename(struct model *model, struct catalog *catalog, range_renamer *rename,
                  void *context)
{
    model->catalog = catalog;
    if (!rename)
        return;
    rename_open_ranges(model, model->first_failure, rename, context);
    if (model->last_failure != model->first_failure)
        rename_open_ranges(model, model->last_failure, rename, context);
    open_failures_each (failure, model)
        rename_open_ranges(model, failure, rename, context);
    vec_each (range, &model->annotations.names) {
        struct buffer renamed = {0};
        rename(context, &renamed, range->name);
        free(range->name);
        range->name = (char *)buffer_string(&renamed);
    }
}
