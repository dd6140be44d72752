#include "recorder/holders/tensors.h"

#include "recorder/holders/classes.h"
#include "recorder/holders/guard.h"

#define STORAGE_CLASS "N3c1011StorageImplE"

/* In words, from an impl's first member. The slot for its object has one word or two. */
enum { IMPL_STORAGE, IMPL_AUTOGRAD, IMPL_FIRST_OBJECT_SLOT = 4, IMPL_LAST_OBJECT_SLOT };
/* In words, from that slot. The sizes are inline, or else the first word points at them. */
enum { DIMENSIONS = 1, SIZES, INLINE_DIMENSIONS = 5, ELEMENTS = 13, DTYPE };
/* In words, from a c10::StorageImpl's first member. */
enum { STORAGE_DATA, STORAGE_DEVICE = 3, STORAGE_SIZE };

enum { DEVICE_TYPE_CUDA = 1, OBJECT_PAYLOAD = 2, OWNED_BY_IMPL = 1 };

typedef const void *const *words;

/* Learnt from the first tensor whose object is known; 0 until then. */
static size_t object_slot;

/* A c10::intrusive_ptr_target has two counts after its table. In older releases each is a word, and
 * the second is small but never 0. */
static words members_of(const void *target)
{
    words all = target;
    return all[2] && (uintptr_t)all[2] < 64 * KIB ? all + 3 : all + 2;
}

static const void *untagged(const void *object)
{
    return (const void *)((uintptr_t)object & ~(uintptr_t)OWNED_BY_IMPL);
}

/* Where it is a c10::MaybeOwned, a flag and its padding come first. */
static words payload_of(const void *object)
{
    words payload = (words)object + OBJECT_PAYLOAD;
    return is_pointer(payload[0]) ? payload : payload + 1;
}

const void *tensor_impl(const void *tensor)
{
    const void *impl = *payload_of(tensor);
    if (!is_pointer(impl))
        return NULL;
    for (size_t slot = IMPL_FIRST_OBJECT_SLOT; !object_slot && slot <= IMPL_LAST_OBJECT_SLOT;
         slot++)
        if (untagged(members_of(impl)[slot]) == tensor)
            object_slot = slot;
    return impl;
}

const void *impl_object(const void *impl)
{
    const void *object = object_slot ? untagged(members_of(impl)[object_slot]) : NULL;
    bool is_whole = is_pointer(object) && FIELD(uint32_t, object, 0) &&
                    object_traits(object) & IS_TENSOR && tensor_impl(object) == impl;
    return is_whole ? object : NULL;
}

/* The gradient and the node follow a table and a std::string. That is one word in GCC's old ABI,
 * and four in the new one, of which the second is the length. */
static words after_name(words all)
{
    return is_pointer(all[2]) ? all + 2 : all + 5;
}

static words autograd_members(const void *impl)
{
    words all = members_of(impl)[IMPL_AUTOGRAD];
    return is_pointer(all) ? after_name(all) : NULL;
}

/* An undefined tensor points at a static impl, which counts no references. */
const void *impl_gradient(const void *impl)
{
    words members = autograd_members(impl);
    return members && is_pointer(members[0]) && FIELD(uint32_t, members[0], 8) ? members[0] : NULL;
}

const void *impl_graph(const void *impl)
{
    words members = autograd_members(impl);
    return members && is_pointer(members[1]) ? members[1] : NULL;
}

const void *impl_accumulator(const void *impl, bool nodes_are_intrusive)
{
    const void *all[9];
    words original = members_of(impl)[IMPL_AUTOGRAD];
    if (!guard_probe(all, original, sizeof all))
        return NULL;
    return after_name(all)[nodes_are_intrusive ? 2 : 3];
}

/* In older releases an object that only native code still needs is borrowed, and counts for none.
 */
bool is_shared_with_native_code(const void *object)
{
    words payload = payload_of(object);
    bool is_borrowed = payload != (words)object + OBJECT_PAYLOAD && (uint8_t)(uintptr_t)payload[-1];
    return is_pointer(*payload) && (is_borrowed || FIELD(uint32_t, *payload, 8) > 1);
}

void each_tensor_referent(const void *tensor, referent_visitor *visit, void *context)
{
    const void *dict = own_dict(tensor), *base = class_of(tensor);
    if (dict)
        visit(dict, context);
    for (struct member member = {0}; member_next(tensor, &member);)
        visit(member.value, context);
    while (!starts_with(FIELD(char *, base, CLASS_NAME), "torch._C."))
        base = FIELD(void *, base, CLASS_BASE);
    /* The rest of the object is its dicts of hooks. */
    words end = (words)((const char *)tensor + FIELD(size_t, base, CLASS_BASIC_SIZE));
    for (words hooks = payload_of(tensor) + 1; hooks < end; hooks++)
        if (is_pointer(*hooks))
            visit(*hooks, context);
}

bool is_native_object(const void *word, const char *class)
{
    words table, information;
    const char *name;
    char text[128];
    size_t size = strlen(class) + 1;
    return is_pointer(word) && guard_probe(&table, word, sizeof table) && is_pointer(table) &&
           guard_probe(&information, table - 1, sizeof information) && is_pointer(information) &&
           guard_probe(&name, information + 1, sizeof name) && size <= sizeof text &&
           guard_probe(text, name, size) && memcmp(text, class, size) == 0;
}

static struct device_memory memory_of(const void *storage)
{
    static const void *known_table;
    if (!is_pointer(storage) ||
        (FIELD(void *, storage, 0) != known_table && !is_native_object(storage, STORAGE_CLASS)))
        return (struct device_memory){0};
    known_table = FIELD(void *, storage, 0);
    words members = members_of(storage);
    if ((uint8_t)(uintptr_t)members[STORAGE_DEVICE] != DEVICE_TYPE_CUDA ||
        (intptr_t)members[STORAGE_SIZE] <= 0)
        return (struct device_memory){0};
    return (struct device_memory){members[STORAGE_DATA], (uintptr_t)members[STORAGE_SIZE]};
}

struct device_memory impl_memory(const void *impl)
{
    return memory_of(members_of(impl)[IMPL_STORAGE]);
}

bool impl_is_wrapper(const void *impl)
{
    const void *storage = members_of(impl)[IMPL_STORAGE];
    return !is_pointer(storage) || !members_of(storage)[STORAGE_DATA];
}

struct device_memory storage_memory(const void *storage_object)
{
    return memory_of(*payload_of(storage_object));
}

struct tensor_extent impl_extent(const void *impl)
{
    enum { MOST_DIMENSIONS = 64 };
    const struct tensor_extent unknown = {.elements = UNKNOWN, .dtype = UNKNOWN};
    const uint64_t *slot = (const uint64_t *)members_of(impl) + object_slot;
    if (!object_slot || slot[DIMENSIONS] > MOST_DIMENSIONS)
        return unknown;
    struct tensor_extent extent = {slot + SIZES, slot[DIMENSIONS], 1, (uint16_t)slot[DTYPE]};
    if (extent.dimensions > INLINE_DIMENSIONS)
        extent.sizes = (const uint64_t *)slot[SIZES];
    for (size_t i = 0; i < extent.dimensions; i++)
        extent.elements *= extent.sizes[i];
    return extent.elements == slot[ELEMENTS] ? extent : unknown;
}
