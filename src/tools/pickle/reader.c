#include "tools/pickle/reader.h"

#include "tools/pickle/opcodes.h"

#define CUT_SHORT "the snapshot is cut short; its writer may have been killed"
#define DAMAGED "the pickle is damaged"
#define NAMES_CODE "the pickle names a class or function"

enum { OLDEST_PROTOCOL = 2, NEWEST_PROTOCOL = 5 };
enum { MOST_MARKS = 256, MOST_STACKED = 1 << 24, NAME_SHOWN = 60 };

/* PyTorch's snapshots take up to 4 times their size. */
#define BASE_MEMORY (32 * MIB)
enum { MOST_EXPANSION = 8 };

/* The numbers that fit in a byte are made once, after None. */
enum { FIRST_SMALL_NUMBER = 1, SMALL_NUMBERS = 256 };

struct machine {
    struct pickle *pickle;
    struct cursor in;
    VEC(value_id) stack;
    VEC(value_id) memo; /* each plus 1, so that 0 is unset */
    VEC(size_t) marks;  /* the height of the stack at each open MARK opcode */
    uint8_t opcode;
    bool stopped;
    struct buffer *problem;
};

/* `operand` is the little-endian number after the opcode. */
typedef void operation(struct machine *machine, uint64_t operand);

static void fail(struct machine *machine, const char *why)
{
    if (!machine->problem->count)
        buffer_printf(machine->problem, "%s", machine->in.failed ? CUT_SHORT : why);
    machine->stopped = true;
}

static uint64_t little_endian(struct cursor bytes)
{
    uint64_t number = 0;
    for (unsigned shift = 0; bytes.at < bytes.end && shift < 64; shift += 8)
        number |= (uint64_t)*bytes.at++ << shift;
    return number;
}

static void push(struct machine *machine, value_id id)
{
    if (machine->stack.count < MOST_STACKED)
        *vec_push(&machine->stack) = id;
    else
        fail(machine, "the pickle is past the limit of 16,777,216 values at one level");
}

static value_id add_value(struct pickle *pickle, struct value value)
{
    *vec_push(&pickle->values) = value;
    return (value_id)(pickle->values.count - 1);
}

/* Whether `count` values lie above the last MARK. */
static bool has_stacked(struct machine *machine, size_t count)
{
    size_t floor = machine->marks.count ? machine->marks.items[machine->marks.count - 1] : 0;
    if (machine->stack.count - floor < count)
        fail(machine, DAMAGED);
    return !machine->stopped;
}

static value_id top(struct machine *machine)
{
    return has_stacked(machine, 1) ? machine->stack.items[machine->stack.count - 1] : 0;
}

/* Returns how many values lie above it. */
static size_t pop_mark(struct machine *machine)
{
    if (machine->marks.count)
        return machine->stack.count - machine->marks.items[--machine->marks.count];
    fail(machine, DAMAGED);
    return 0;
}

static uint64_t power_of_two_from(uint64_t count)
{
    return count < 2 ? count : (uint64_t)2 << (63 - __builtin_clzll(count - 1));
}

/* Most containers are filled at once, and get no spare room. */
static void make_room(struct pickle *pickle, struct value *container, size_t more)
{
    size_t wanted = container->count + more, start = pickle->items.count;
    if (container->has_room && wanted <= power_of_two_from(container->count))
        return;
    container->has_room = container->count != 0;
    size_t end = start + (container->has_room ? power_of_two_from(wanted) : wanted);
    vec_reserve(&pickle->items, end);
    pickle->items.count = end;
    memcpy(pickle->items.items + start, pickle->items.items + container->content,
           container->count * sizeof(value_id));
    container->content = start;
}

/* Moves the top `count` values into a container. */
static void fill(struct machine *machine, value_id id, enum value_type type, size_t count)
{
    struct pickle *pickle = machine->pickle;
    struct value *container = &pickle->values.items[id];
    if (container->type != type || (type == VALUE_DICT && count % 2))
        fail(machine, DAMAGED);
    if (machine->stopped || !count)
        return;
    make_room(pickle, container, count);
    machine->stack.count -= count;
    memcpy(pickle->items.items + container->content + container->count,
           machine->stack.items + machine->stack.count, count * sizeof(value_id));
    container->count += (uint32_t)count;
}

static void on_number(struct machine *machine, uint64_t number)
{
    struct value value = {.type = VALUE_NUMBER, .content = number};
    push(machine, number < SMALL_NUMBERS ? FIRST_SMALL_NUMBER + (value_id)number
                                         : add_value(machine->pickle, value));
}

static void on_other(struct machine *machine, uint64_t operand UNUSED)
{
    push(machine, 0);
}

static void on_signed(struct machine *machine, uint64_t number)
{
    (number > INT32_MAX ? on_other : on_number)(machine, number);
}

static void on_long(struct machine *machine, uint64_t size)
{
    struct cursor bytes = cursor_take(&machine->in, size);
    size = cursor_left(&bytes);
    bool fits = size <= 8 ? !size || bytes.end[-1] < 0x80 : size == 9 && !bytes.end[-1];
    (fits ? on_number : on_other)(machine, little_endian(bytes));
}

static void on_text(struct machine *machine, uint64_t size)
{
    struct cursor text = cursor_take(&machine->in, size);
    struct value value = {.type = VALUE_TEXT,
                          .count = (uint32_t)cursor_left(&text),
                          .content = (uint64_t)(text.at - machine->pickle->bytes)};
    push(machine, add_value(machine->pickle, value));
}

static void on_bytes(struct machine *machine, uint64_t size)
{
    cursor_take(&machine->in, size);
    push(machine, 0);
}

static void on_new(struct machine *machine, uint64_t count)
{
    bool is_dict = machine->opcode == OP_EMPTY_DICT || machine->opcode == OP_DICT;
    enum value_type type = is_dict ? VALUE_DICT : VALUE_LIST;
    if (!has_stacked(machine, count))
        return;
    value_id id = add_value(machine->pickle, (struct value){.type = type});
    fill(machine, id, type, count);
    push(machine, id);
}

static void on_add(struct machine *machine, uint64_t count)
{
    bool is_dict = machine->opcode == OP_SETITEM || machine->opcode == OP_SETITEMS;
    if (has_stacked(machine, count + 1))
        fill(machine, machine->stack.items[machine->stack.count - count - 1],
             is_dict ? VALUE_DICT : VALUE_LIST, count);
}

static void on_mark(struct machine *machine, uint64_t operand UNUSED)
{
    if (machine->marks.count == MOST_MARKS)
        fail(machine, "the pickle is past the limit of 256 levels of nesting");
    *vec_push(&machine->marks) = machine->stack.count;
}

static void on_pop(struct machine *machine, uint64_t count)
{
    if (has_stacked(machine, count))
        machine->stack.count -= count;
}

static void on_dup(struct machine *machine, uint64_t operand UNUSED)
{
    push(machine, top(machine));
}

static size_t offset_of(const struct machine *machine)
{
    return (size_t)(machine->in.at - machine->pickle->bytes);
}

static void on_put(struct machine *machine, uint64_t index)
{
    index = machine->opcode == OP_MEMOIZE ? machine->memo.count : index;
    /* Writers count up from 0 or 1. */
    if (index > offset_of(machine))
        fail(machine, DAMAGED);
    else
        *vec_reach(&machine->memo, index) = top(machine) + 1;
}

static void on_get(struct machine *machine, uint64_t index)
{
    if (index < machine->memo.count && machine->memo.items[index])
        push(machine, machine->memo.items[index] - 1);
    else
        fail(machine, DAMAGED);
}

static void on_protocol(struct machine *machine, uint64_t protocol)
{
    if (protocol < OLDEST_PROTOCOL || protocol > NEWEST_PROTOCOL)
        fail(machine, "not a pickle of protocol 2 to 5, which are those that this cutrace reads");
}

static void on_frame(struct machine *machine, uint64_t size)
{
    if (size > cursor_left(&machine->in))
        fail(machine, CUT_SHORT);
}

static void on_stop(struct machine *machine, uint64_t operand UNUSED)
{
    machine->pickle->root = top(machine);
    machine->stopped = true;
}

static struct cursor take_line(struct cursor *in)
{
    const uint8_t *end = memchr(in->at, '\n', min_u64(cursor_left(in), NAME_SHOWN));
    struct cursor line = cursor_take(in, end ? (size_t)(end - in->at) : 0);
    cursor_take(in, end != NULL);
    return line;
}

static void on_code(struct machine *machine, uint64_t operand UNUSED)
{
    struct cursor names[2] = {cursor_over("", 0), cursor_over("", 0)};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (machine->opcode == OP_GLOBAL || machine->opcode == OP_INST)
            names[i] = take_line(&machine->in);
        else if (machine->opcode == OP_STACK_GLOBAL && machine->stack.count >= COUNT_OF(names))
            names[i] =
                pickle_text(machine->pickle, machine->stack.items[machine->stack.count - 2 + i]);
    }
    fail(machine, NAMES_CODE);
    for (size_t i = 0; i < COUNT_OF(names) && cursor_left(&names[1]); i++) {
        buffer_printf(machine->problem, i ? "." : ", ");
        buffer_printable(machine->problem, names[i].at,
                         min_u64(cursor_left(&names[i]), NAME_SHOWN));
    }
    buffer_printf(machine->problem, "; a PyTorch memory snapshot is plain data, and cutrace runs "
                                    "nothing from a file");
}

/* An operand is read from the input, or is a constant, or counts the values above a MARK. */
static const struct rule {
    operation *run;
    uint8_t width, constant;
    bool takes_mark;
} rules[256] = {
    [OP_PROTO] = {on_protocol, .width = 1},
    [OP_FRAME] = {on_frame, .width = 8},
    [OP_STOP] = {.run = on_stop},
    [OP_MARK] = {.run = on_mark},
    [OP_POP] = {on_pop, .constant = 1},
    [OP_POP_MARK] = {on_pop, .takes_mark = true},
    [OP_DUP] = {.run = on_dup},
    [OP_BINPUT] = {on_put, .width = 1},
    [OP_LONG_BINPUT] = {on_put, .width = 4},
    [OP_MEMOIZE] = {.run = on_put},
    [OP_BINGET] = {on_get, .width = 1},
    [OP_LONG_BINGET] = {on_get, .width = 4},

    [OP_NONE] = {.run = on_other},
    [OP_BINFLOAT] = {on_other, .width = 8},
    [OP_NEWFALSE] = {on_number, .constant = 0},
    [OP_NEWTRUE] = {on_number, .constant = 1},
    [OP_BININT1] = {on_number, .width = 1},
    [OP_BININT2] = {on_number, .width = 2},
    [OP_BININT] = {on_signed, .width = 4},
    [OP_LONG1] = {on_long, .width = 1},
    [OP_LONG4] = {on_long, .width = 4},
    [OP_SHORT_BINUNICODE] = {on_text, .width = 1},
    [OP_BINUNICODE] = {on_text, .width = 4},
    [OP_BINUNICODE8] = {on_text, .width = 8},
    [OP_SHORT_BINSTRING] = {on_text, .width = 1},
    [OP_BINSTRING] = {on_text, .width = 4},
    [OP_SHORT_BINBYTES] = {on_bytes, .width = 1},
    [OP_BINBYTES] = {on_bytes, .width = 4},
    [OP_BINBYTES8] = {on_bytes, .width = 8},
    [OP_BYTEARRAY8] = {on_bytes, .width = 8},

    [OP_EMPTY_LIST] = {.run = on_new},
    [OP_EMPTY_TUPLE] = {.run = on_new},
    [OP_EMPTY_SET] = {.run = on_new},
    [OP_EMPTY_DICT] = {.run = on_new},
    [OP_TUPLE1] = {on_new, .constant = 1},
    [OP_TUPLE2] = {on_new, .constant = 2},
    [OP_TUPLE3] = {on_new, .constant = 3},
    [OP_TUPLE] = {on_new, .takes_mark = true},
    [OP_LIST] = {on_new, .takes_mark = true},
    [OP_FROZENSET] = {on_new, .takes_mark = true},
    [OP_DICT] = {on_new, .takes_mark = true},
    [OP_APPEND] = {on_add, .constant = 1},
    [OP_SETITEM] = {on_add, .constant = 2},
    [OP_APPENDS] = {on_add, .takes_mark = true},
    [OP_ADDITEMS] = {on_add, .takes_mark = true},
    [OP_SETITEMS] = {on_add, .takes_mark = true},

    [OP_GLOBAL] = {.run = on_code},
    [OP_STACK_GLOBAL] = {.run = on_code},
    [OP_INST] = {.run = on_code},
    [OP_OBJ] = {.run = on_code},
    [OP_NEWOBJ] = {.run = on_code},
    [OP_NEWOBJ_EX] = {.run = on_code},
    [OP_REDUCE] = {.run = on_code},
    [OP_BUILD] = {.run = on_code},
    [OP_EXT1] = {.run = on_code},
    [OP_EXT2] = {.run = on_code},
    [OP_EXT4] = {.run = on_code},
    [OP_PERSID] = {.run = on_code},
    [OP_BINPERSID] = {.run = on_code},
};

static bool expands_too_far(const struct machine *machine)
{
    const struct pickle *pickle = machine->pickle;
    size_t ids = pickle->items.count + machine->stack.count + machine->memo.count;
    return pickle->values.count * sizeof(struct value) + ids * sizeof(value_id) >
           BASE_MEMORY + MOST_EXPANSION * offset_of(machine);
}

static void step(struct machine *machine)
{
    struct cursor *in = &machine->in;
    if (!cursor_left(in) || cursor_left(in) <= rules[*in->at].width) {
        fail(machine, CUT_SHORT);
        return;
    }
    machine->opcode = *in->at++;
    const struct rule *rule = &rules[machine->opcode];
    uint64_t operand = little_endian(cursor_over(in->at, rule->width)) + rule->constant;
    in->at += rule->width;
    if (!rule->run)
        fail(machine, DAMAGED);
    else
        rule->run(machine, rule->takes_mark ? pop_mark(machine) : operand);
    if (expands_too_far(machine))
        fail(machine, "the pickle is past the limit on expansion: 32 MiB, and 8 times its size");
}

bool pickle_read(struct pickle *pickle, const uint8_t *bytes, size_t size, struct buffer *problem)
{
    *pickle = (struct pickle){.bytes = bytes};
    struct machine machine = {pickle, cursor_over(bytes, size), .problem = problem};
    add_value(pickle, (struct value){.type = VALUE_OTHER});
    for (uint64_t number = 0; number < SMALL_NUMBERS; number++)
        add_value(pickle, (struct value){.type = VALUE_NUMBER, .content = number});
    while (!machine.stopped)
        step(&machine);
    vec_free(&machine.stack);
    vec_free(&machine.memo);
    vec_free(&machine.marks);
    return !problem->count;
}

void pickle_free(struct pickle *pickle)
{
    vec_free(&pickle->values);
    vec_free(&pickle->items);
}

struct cursor pickle_text(const struct pickle *pickle, value_id id)
{
    const struct value *value = &pickle->values.items[id];
    return value->type == VALUE_TEXT ? cursor_over(pickle->bytes + value->content, value->count)
                                     : cursor_over("", 0);
}

static bool text_equals(const struct pickle *pickle, value_id id, const char *text, size_t length)
{
    const struct value *value = &pickle->values.items[id];
    return value->count == length && value->type == VALUE_TEXT &&
           memcmp(pickle->bytes + value->content, text, length) == 0;
}

bool pickle_text_is(const struct pickle *pickle, value_id id, const char *text)
{
    return text_equals(pickle, id, text, strlen(text));
}

/* From the end, since a later value replaces an earlier one. */
value_id pickle_field(const struct pickle *pickle, value_id dict, const char *key)
{
    const struct value *value = &pickle->values.items[dict];
    size_t length = strlen(key);
    for (size_t end = value->type == VALUE_DICT ? value->count : 0; end; end -= 2) {
        const value_id *pair = pickle->items.items + value->content + end - 2;
        if (text_equals(pickle, pair[0], key, length))
            return pair[1];
    }
    return 0;
}
