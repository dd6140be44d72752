#include "tools/html/searches.h"

#include "core/labels/holder.h"
#include "tools/output/json_values.h"

/* A program may ask for any number of dumps. The latest are kept. */
enum { MOST_DUMPS = 256 };

static struct search *search_after(search_list *searches, const struct failure *failure)
{
    vec_each (search, searches)
        if (failure && search->failure == failure->profile.time)
            return search;
    return NULL;
}

void searches_note_failure(search_list *searches, const struct failure *failure)
{
    if (!failure)
        return;
    struct search *search = search_after(searches, failure);
    if (!search)
        *(search = vec_push(searches)) =
            (struct search){failure->profile.time, failure->profile.time, WALK_NONE};
    search->state = failure->walk;
}

static void follow_failure(search_list *searches, const struct model *model,
                           const struct failure *failure)
{
    struct search *search = search_after(searches, failure);
    if (search && search->state != failure->walk)
        *search = (struct search){model->walk.time, search->failure, failure->walk};
}

static void note_dump(search_list *searches, const struct walk *walk)
{
    struct search *oldest = NULL;
    size_t dumps = 0;
    vec_each (search, searches) {
        if (search->failure != UNKNOWN)
            continue;
        if (search->time == walk->time) {
            search->state = walk->state;
            return;
        }
        oldest = !oldest || search->time < oldest->time ? search : oldest;
        dumps++;
    }
    *(dumps == MOST_DUMPS ? oldest : vec_push(searches)) =
        (struct search){walk->time, UNKNOWN, walk->state};
}

void searches_see(search_list *searches, const struct model *model, const struct event *event)
{
    if (event && event->address == WALK_OF_LAST_FAILURE) {
        follow_failure(searches, model, model->first_failure);
        follow_failure(searches, model, model->last_failure);
    } else if (event ? event->address == WALK_OF_DUMP : walk_has_run(model->walk.state)) {
        /* A checkpoint does not say what its last search was for. */
        vec_each (search, searches)
            if (!event && search->time == model->walk.time)
                return;
        note_dump(searches, &model->walk);
    }
}

static int earliest_first(const void *left, const void *right)
{
    const struct search *a = left, *b = right;
    return a->time != b->time ? compare_u64(a->time, b->time) : compare_u64(a->failure, b->failure);
}

json_t *searches_encode(search_list *searches)
{
    json_t *list = json_array();
    vec_sort(searches, earliest_first);
    vec_each (search, searches) {
        if (search->state == WALK_NONE)
            continue;
        json_t *object = add_object(list);
        set(object, "time", quantity(search->time));
        set(object, "state", text_or_null(walk_state_name(search->state)));
        set(object, "shortcoming", text_or_null(walk_shortcoming(search->state)));
        set(object, "failure", quantity(search->failure));
    }
    vec_free(searches);
    return list;
}
