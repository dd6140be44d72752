#include "tools/export/pickler.h"

enum { PROTOCOL = 2, FLUSH_AT = 1 << 16 };

/* Where shapes vary, there can be as many as events. One that is forgotten is written again. */
enum { MOST_DESCRIPTIONS = 1 << 18 };

static void flush(struct pickler *pickler)
{
    fwrite(pickler->out.items, 1, pickler->out.count, pickler->stream);
    pickler->out.count = 0;
}

void pickler_op(struct pickler *pickler, enum opcode opcode)
{
    if (pickler->out.count >= FLUSH_AT)
        flush(pickler);
    *vec_push(&pickler->out) = (uint8_t)opcode;
}

static void op_with(struct pickler *pickler, enum opcode opcode, uint64_t operand, size_t width)
{
    pickler_op(pickler, opcode);
    buffer_append(&pickler->out, &operand, width);
}

void pickler_begin(struct pickler *pickler, FILE *stream)
{
    *pickler = (struct pickler){.stream = stream};
    op_with(pickler, OP_PROTO, PROTOCOL, 1);
}

void pickler_end(struct pickler *pickler)
{
    pickler_op(pickler, OP_STOP);
    flush(pickler);
    vec_free(&pickler->out);
    vec_free(&pickler->frames);
    vec_free(&pickler->stacks);
    hash_clear(&pickler->words);
    hash_clear(&pickler->descriptions);
    hash_clear(&pickler->described_stacks);
}

void pickler_number(struct pickler *pickler, uint64_t number)
{
    if (number <= UINT8_MAX) {
        op_with(pickler, OP_BININT1, number, 1);
    } else if (number <= INT32_MAX) {
        op_with(pickler, OP_BININT, number, 4);
    } else { /* signed, so the highest bit must be clear */
        size_t width = (size_t)(64 - __builtin_clzll(number)) / 8 + 1;
        op_with(pickler, OP_LONG1, width, 1);
        buffer_append(&pickler->out, (const uint64_t[]){number, 0}, width);
    }
}

void pickler_text(struct pickler *pickler, const char *text)
{
    size_t length = strlen(text);
    op_with(pickler, OP_BINUNICODE, length, 4);
    buffer_append(&pickler->out, text, length);
}

/* Returns the place of what was just written, plus 1. */
static uint32_t remember(struct pickler *pickler)
{
    op_with(pickler, OP_LONG_BINPUT, pickler->memo_count, 4);
    return ++pickler->memo_count;
}

/* False if `place` is 0. */
static bool recall(struct pickler *pickler, uint64_t place)
{
    bool is_short = place - 1 <= UINT8_MAX;
    if (place)
        op_with(pickler, is_short ? OP_BINGET : OP_LONG_BINGET, place - 1, is_short ? 1 : 4);
    return place;
}

void pickler_word(struct pickler *pickler, const char *word)
{
    uint64_t key = hash_step(0, (uintptr_t)word);
    if (recall(pickler, hash_get(&pickler->words, key)))
        return;
    pickler_text(pickler, word);
    hash_put(&pickler->words, key, remember(pickler));
}

void pickler_open_dict(struct pickler *pickler)
{
    pickler_op(pickler, OP_EMPTY_DICT);
    pickler_op(pickler, OP_MARK);
}

void pickler_close_dict(struct pickler *pickler)
{
    pickler_op(pickler, OP_SETITEMS);
}

void pickler_number_field(struct pickler *pickler, const char *key, uint64_t number)
{
    pickler_word(pickler, key);
    pickler_number(pickler, number);
}

void pickler_word_field(struct pickler *pickler, const char *key, const char *word)
{
    pickler_word(pickler, key);
    pickler_word(pickler, word);
}

void pickler_bool_field(struct pickler *pickler, const char *key, bool value)
{
    pickler_word(pickler, key);
    pickler_op(pickler, value ? OP_NEWTRUE : OP_NEWFALSE);
}

static void write_frame(struct pickler *pickler, const struct catalog *catalog,
                        const struct frame *frame)
{
    size_t id = (size_t)(frame - catalog->frames.items);
    if (recall(pickler, *vec_reach(&pickler->frames, id)))
        return;
    struct source_line source = frame_source(frame);
    pickler_open_dict(pickler);
    pickler_word(pickler, "filename");
    pickler_text(pickler, source.file ? source.file : frame->file);
    pickler_word(pickler, "name");
    pickler_text(pickler, frame->function);
    pickler_number_field(pickler, "line", frame->python ? frame->position : source.line);
    if (!frame->python) {
        pickler_number_field(pickler, "cutrace_address", frame->position);
        pickler_word(pickler, "cutrace_binary");
        pickler_text(pickler, frame->file);
    }
    if (frame->python && *frame->qualified) {
        pickler_word(pickler, "cutrace_qualified");
        pickler_text(pickler, frame->qualified);
    }
    if (frame->operators) {
        pickler_word(pickler, "cutrace_operators");
        pickler_text(pickler, frame->operators);
    }
    if (frame->is_own)
        pickler_bool_field(pickler, "cutrace_own", true);
    pickler_close_dict(pickler);
    pickler->frames.items[id] = remember(pickler);
}

/* PyTorch's viewer shows it as one more frame. The texts must outlast the pickler. */
static void write_heading(struct pickler *pickler, const char *file, const char *heading,
                          const char *key)
{
    pickler_open_dict(pickler);
    pickler_word_field(pickler, "filename", file);
    pickler_word_field(pickler, "name", heading);
    pickler_number_field(pickler, "line", 0);
    pickler_bool_field(pickler, key, true);
    pickler_close_dict(pickler);
    pickler_op(pickler, OP_APPEND);
}

static void append_frames(struct pickler *pickler, const struct catalog *catalog, uint32_t stack)
{
    AUTO_FREE frame_list frames = {0};
    struct stack_parts parts = frames_merge(&frames, catalog, stack);
    vec_each (frame, &frames) {
        if (frame == frames.items + parts.waiting)
            write_heading(pickler, "", WAITING_HEADING, "cutrace_waiting");
        else if (frame == frames.items + parts.forward)
            write_heading(pickler, "", FORWARD_HEADING, "cutrace_forward");
        write_frame(pickler, catalog, *frame);
        pickler_op(pickler, OP_APPEND);
    }
}

void pickler_frames_field(struct pickler *pickler, const struct catalog *catalog, uint32_t stack)
{
    pickler_word(pickler, "frames");
    stack = catalog_stack(catalog, stack) ? stack : 0;
    if (recall(pickler, *vec_reach(&pickler->stacks, stack)))
        return;
    pickler_op(pickler, OP_EMPTY_LIST);
    append_frames(pickler, catalog, stack);
    pickler->stacks.items[stack] = remember(pickler);
}

/* A shape begins with its dtype. */
static bool is_worth_showing(struct block_facts known, enum fact fact)
{
    return known.numbers[fact] && (fact != FACT_DTYPE || !known.numbers[FACT_SHAPE]);
}

void pickler_described_frames_field(struct pickler *pickler, const struct facts *facts,
                                    struct block_facts known, uint32_t stack)
{
    if (!block_facts_key(known)) {
        pickler_frames_field(pickler, facts->catalog, stack);
        return;
    }
    uint64_t key = hash_step(block_facts_key(known), stack);
    pickler_word(pickler, "frames");
    if (recall(pickler, hash_get(&pickler->described_stacks, key)))
        return;
    pickler_op(pickler, OP_EMPTY_LIST);
    for (enum fact fact = 0; fact < FACTS; fact++)
        if (is_worth_showing(known, fact))
            write_heading(pickler, fact_names[fact], facts_text(facts, known.numbers[fact]),
                          "cutrace_fact");
    append_frames(pickler, facts->catalog, stack);
    hash_put(&pickler->described_stacks, key, remember(pickler));
}

void pickler_metadata_field(struct pickler *pickler, const struct facts *facts,
                            struct block_facts known)
{
    uint64_t key = block_facts_key(known);
    if (!key)
        return;
    pickler_word(pickler, "user_metadata");
    if (recall(pickler, hash_get(&pickler->descriptions, key)))
        return;
    AUTO_FREE struct buffer text = {0};
    for (enum fact fact = 0; fact < FACTS; fact++) {
        /* The viewer indents the first line by as much. */
        const char *parts[] = {text.count ? "\n  " : "", fact_names[fact], ": ",
                               facts_text(facts, known.numbers[fact])};
        for (size_t i = 0; is_worth_showing(known, fact) && i < COUNT_OF(parts); i++)
            buffer_append(&text, parts[i], strlen(parts[i]));
    }
    pickler_text(pickler, buffer_string(&text));
    if (pickler->descriptions.count == MOST_DESCRIPTIONS)
        hash_clear(&pickler->descriptions);
    hash_put(&pickler->descriptions, key, remember(pickler));
}
