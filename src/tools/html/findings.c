#include "tools/html/findings.h"

#include "tools/output/json_values.h"

static int latest_and_largest_first(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;
    if (a->time != b->time)
        return compare_u64(b->time, a->time);
    return a->size != b->size ? compare_u64(b->size, a->size) : compare_u64(a->address, b->address);
}

static void trim(struct findings *findings)
{
    if (findings->list.count <= findings->limit)
        return;
    vec_sort(&findings->list, latest_and_largest_first);
    findings->list.count = findings->limit;
    findings->is_cut = true;
}

void findings_add(struct findings *findings, const block_list *tensors, uint64_t time)
{
    vec_each (block, tensors)
        if (block->role == ROLE_TENSOR && !(block->flags & BLOCK_FOLDED) && block->born <= time)
            *vec_push(&findings->list) = (struct finding){time, block->address, block->born,
                                                          block->size, (uint32_t)block->holder};
    if (findings->list.count > 2 * findings->limit)
        trim(findings);
}

json_t *findings_encode(struct findings *findings, struct names *names, struct buffer *data)
{
    struct column times = {0}, addresses = {0}, births = {0}, holders = {0};
    json_t *object = json_object();
    trim(findings);
    vec_each (finding, &findings->list) {
        column_add(&times, finding->time);
        column_add(&addresses, finding->address);
        column_add(&births, finding->born);
        column_add(&holders, finding->holder);
        labels_use(&names->labels, names->catalog, AS_HOLDER, finding->holder, finding->size);
    }
    set(object, "isCut", json_boolean(findings->is_cut));
    set(object, "time", column_finish(&times, data));
    set(object, "address", column_finish(&addresses, data));
    set(object, "born", column_finish(&births, data));
    set(object, "holder", column_finish(&holders, data));
    vec_free(&findings->list);
    return object;
}
