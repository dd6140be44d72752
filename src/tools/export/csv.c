/* One row for each change. What is unknown or does not apply is empty. */
#include "tools/export/export.h"

#include "core/stacks/callers.h"
#include "tools/export/facts.h"

enum { FLUSH_AT = 1 << 16 };

struct writer {
    struct export_file *file;
    struct facts facts;
    struct buffer rows;
    struct buffer process;    /* the cells that all of its rows share */
    VEC(struct buffer) sites; /* its name and its callers, for each stack */
    struct caller_finder callers;
};

static const char header[] =
    "time,unix_us,host,pid,rank,device,thread,step,event,kind,block,address,bytes,change_bytes,"
    "stream,allocated_bytes,reserved_bytes,stranded_bytes,other_bytes,stack,site,callers,"
    "shape,dtype,module,holder\n";

static void append_string(struct buffer *out, const char *text)
{
    buffer_append(out, text, strlen(text));
}

/* A spreadsheet runs a cell that starts with one of these, even in quotes. Tabs and line ends
 * cannot come: text from a trace has them spelled \xNN. */
static void append_text_cell(struct buffer *out, const char *text)
{
    if (!*text)
        return;
    const char *first = text + strspn(text, " ");
    append_string(out, *first && strchr("=+-@", *first) ? "\"'" : "\"");
    for (const char *quote; (quote = strchr(text, '"')); text = quote + 1) {
        buffer_append(out, text, (size_t)(quote - text));
        append_string(out, "\"\"");
    }
    append_string(out, text);
    append_string(out, "\"");
}

/* printf would take most of the time. */
static inline void append_digits(struct buffer *out, uint64_t number, size_t least)
{
    char digits[24], *end = digits + sizeof digits, *at = end;
    for (; number || (size_t)(end - at) < least; number /= 10)
        *--at = (char)('0' + number % 10);
    buffer_append(out, at, (size_t)(end - at));
}

static void append_number(struct buffer *out, uint64_t number)
{
    if (number != UNKNOWN)
        append_digits(out, number, 1);
    *vec_push(out) = ',';
}

static uint64_t or_unknown(uint64_t number)
{
    return number ? number : UNKNOWN;
}

static const struct buffer *site_cell(struct writer *writer, const struct catalog *catalog,
                                      uint32_t stack)
{
    struct buffer *cell = vec_reach(&writer->sites, stack);
    if (cell->count)
        return cell;
    CLEANUP(text_free) struct text name = {0}, callers = {0};
    if (stack)
        text_site_name(&name, catalog, stack);
    append_text_cell(cell, text_string(&name));
    *vec_push(cell) = ',';
    text_callers(&callers, callers_of(&writer->callers, stack));
    append_text_cell(cell, text_string(&callers) + (callers.plain.count ? strlen(", ") : 0));
    return cell;
}

static const char *kind_of(const struct block *block)
{
    if (block->role == ROLE_SEGMENT)
        return block->flags & BLOCK_PAGE ? "page," : "segment,";
    return block->role == ROLE_TENSOR || block->role == ROLE_PENDING ? "tensor," : "direct,";
}

static void append_block(struct buffer *out, const struct change *change)
{
    static const char *const events[] = {
        [CHANGE_HELD] = "held,",  [CHANGE_ALLOC] = "alloc,",       [CHANGE_FREE] = "free,",
        [CHANGE_DEFER] = "free,", [CHANGE_REUSABLE] = "reusable,", [CHANGE_FAILURE] = "oom,"};
    const struct block *block = &change->block;
    bool is_block = change->kind != CHANGE_FAILURE;
    append_string(out, events[change->kind]);
    append_string(out, is_block ? kind_of(block) : ",");
    append_number(out, or_unknown(change->tag.id));
    append_number(out, is_block && has_address(block) ? block->address : UNKNOWN);
    append_number(out, block->size);
    if (change->kind == CHANGE_FREE || change->kind == CHANGE_DEFER)
        *vec_push(out) = '-';
    append_number(out, change->kind <= CHANGE_DEFER ? block->size : 0);
    append_number(out, is_block ? change->tag.stream : UNKNOWN);
}

static void flush(struct writer *writer)
{
    if (writer->rows.count)
        fwrite(writer->rows.items, 1, writer->rows.count, writer->file->stream);
    writer->rows.count = 0;
}

static void take(struct changes *changes, const struct change *change)
{
    struct writer *writer = changes->context;
    struct buffer *out = &writer->rows;
    const struct block *block = &change->block;
    const struct catalog *catalog = &changes->trace->catalog;
    uint64_t start = changes->trace->reader.identity.start_unix_ns / 1000;
    uint32_t stack = catalog_stack(catalog, block->stack) ? block->stack : 0;
    append_digits(out, change->time / 1000000, 1);
    *vec_push(out) = '.';
    append_digits(out, change->time % 1000000, 6);
    *vec_push(out) = ',';
    append_number(out, start ? start + change->time : UNKNOWN);
    buffer_append(out, writer->process.items, writer->process.count);
    append_number(out, block->device);
    append_number(out, or_unknown(change->thread));
    append_number(out, changes->model.annotations.steps);
    append_block(out, change);
    append_number(out, change->totals.allocated);
    append_number(out, change->totals.reserved);
    append_number(out, change->totals.stranded);
    bool knows_other = ends_with_tensors(changes->trace, block->device) &&
                       changes->trace->model.coverage.saw_driver;
    append_number(out, knows_other ? change->totals.other : UNKNOWN);
    append_number(out, or_unknown(stack));
    const struct buffer *site = site_cell(writer, catalog, stack);
    buffer_append(out, site->items, site->count);
    struct block_facts known = facts_of(&writer->facts, block);
    for (enum fact fact = 0; fact < FACTS; fact++) {
        *vec_push(out) = ',';
        append_text_cell(out, facts_text(&writer->facts, known.numbers[fact]));
    }
    *vec_push(out) = '\n';
    writer->file->records++;
    if (out->count >= FLUSH_AT)
        flush(writer);
}

const char *export_csv(struct export_file *file, struct trace *trace, struct window window)
{
    const struct identity *identity = &trace->reader.identity;
    struct writer writer = {file, .facts = facts_gather(trace, window),
                            .callers.catalog = &trace->catalog};
    struct changes changes = {trace, window, .take = take, .context = &writer};
    if (!file->processes++)
        fputs(header, file->stream);
    append_text_cell(&writer.process, identity->host);
    *vec_push(&writer.process) = ',';
    append_number(&writer.process, or_unknown(identity->pid));
    append_number(&writer.process, identity->rank);
    for (uint32_t stack = 1; stack < trace->catalog.stacks.count; stack++)
        callers_add(&writer.callers, stack);
    callers_settle(&writer.callers);
    changes_follow(&changes);
    callers_free(&writer.callers);
    flush(&writer);
    vec_each (site, &writer.sites)
        vec_free(site);
    vec_free(&writer.sites);
    vec_free(&writer.process);
    vec_free(&writer.rows);
    facts_free(&writer.facts);
    return NULL;
}
