#include "recorder/holders/graphs.h"

#include "recorder/holders/guard.h"
#include "recorder/holders/tensors.h"
#include "recorder/loader/link_map.h"
#include "recorder/loader/loader_locks.h"

/* torch::autograd::functionToPyObject, for each kind of pointer that has held a node. */
#define TO_OBJECT "_ZN5torch8autograd18functionToPyObjectERK"
#define FROM_SHARED TO_OBJECT "St10shared_ptrINS0_4NodeEE"
#define FROM_INTRUSIVE \
    TO_OBJECT          \
    "N3c1013intrusive_ptrINS0_4NodeENS1_6detail34intrusive_target_default_null_typeIS3_EEEE"
#define PYTHON_HOOKS_CLASS "N5torch8autograd20PySavedVariableHooksE"
#define TENSOR_CLASS "N3c1010TensorImplE"

/* In words. The first is where an object points at its node, or at its SavedVariable. That begins
 * with its tensor, and has its hooks at a place that varies by release. */
enum { WRAPPED_VALUE = 2, FIRST_HOOKS_PLACE = 4, LAST_HOOKS_PLACE = 8, LONGEST_NODE = 128 };

typedef const void *const *words;

static struct {
    const void *(*to_object)(words pointer);
    bool is_intrusive;
} torch;

/* A heap, with the next to follow on top. */
static struct visit_list kept;

static void find_in_libraries(void *context UNUSED)
{
    for (const struct link_map *at = libraries_first(); at && !torch.to_object; at = at->l_next) {
        void *intrusive = dynamic_definition(at, FROM_INTRUSIVE).address;
        torch.is_intrusive = intrusive;
        torch.to_object = intrusive ? intrusive : dynamic_definition(at, FROM_SHARED).address;
    }
}

void graphs_find_api(void)
{
    libraries_hold(find_in_libraries, NULL);
}

/* A node's sequence number follows its table, and its counts or its weak pointer to itself. */
static uint64_t age_of(uint32_t visit)
{
    const struct visit *at = &visits.items[visit];
    const uint64_t *node = at->is_impl ? impl_graph(at->object) : NULL;
    return node ? UINT64_MAX - node[torch.is_intrusive ? 2 : 3] : UINT64_MAX;
}

/* The newest tensor's graph takes in those of the older ones, so one name covers most. */
static bool goes_before(uint32_t one, uint32_t other)
{
    uint8_t stage = visits.items[one].stage, others_stage = visits.items[other].stage;
    if (stage != others_stage)
        return stage < others_stage;
    return age_of(one) != age_of(other) ? age_of(one) < age_of(other) : one < other;
}

void graphs_keep_for_later(uint32_t visit)
{
    age_of(visit); /* if it cannot be read, this crashes before it is in the heap */
    size_t at = kept.count;
    visit_list_add(&kept, visit);
    for (; at && goes_before(visit, kept.items[(at - 1) / 2]); at = (at - 1) / 2)
        kept.items[at] = kept.items[(at - 1) / 2];
    kept.items[at] = visit;
}

static uint32_t take_first(void)
{
    uint32_t first = kept.items[0], last = kept.items[--kept.count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < kept.count; at = child) {
        child += child + 1 < kept.count && goes_before(kept.items[child + 1], kept.items[child]);
        if (!goes_before(kept.items[child], last))
            break;
        kept.items[at] = kept.items[child];
    }
    kept.items[at] = last;
    return first;
}

static void add_saved(uint32_t node, const void *wrapper)
{
    if (strcmp(class_name(class_of(wrapper)), "SavedTensor") != 0)
        return;
    words saved = ((words)wrapper)[WRAPPED_VALUE];
    if (is_pointer(saved[0]) && FIELD(uint32_t, saved[0], 8)) {
        visit_impl(node, saved[0], LINK_HIDDEN, NULL);
        return;
    }
    for (size_t place = FIRST_HOOKS_PLACE; place <= LAST_HOOKS_PLACE; place++) {
        if (!is_native_object(saved[place], PYTHON_HOOKS_CLASS))
            continue;
        /* The two hooks, and what the first one packed. Each is a bare pointer, or else an optional
         * c10::SafePyObject of three words, of which the last says whether it is there. */
        words hooks = (words)saved[place] + 1;
        bool is_optional = !is_pointer(hooks[2]) && (uint8_t)(uintptr_t)hooks[2] == 1;
        for (size_t i = 0; i < 3; i++)
            if (!is_optional || (uint8_t)(uintptr_t)hooks[3 * i + 2])
                visit_object(node, hooks[is_optional ? 3 * i : i], LINK_HIDDEN, NULL);
        return;
    }
}

/* The object of a node is made on demand, and stands for it only while it lives. */
static void add_next(uint32_t node, const void *edge)
{
    if (visit_object(node, tuple_item(edge, 0), LINK_HIDDEN, NULL))
        python.keep(tuple_item(edge, 0));
}

/* Once backward has run, the getter of a Python function's node throws. That is slow, and starts
 * addr2line under TORCH_SHOW_CPP_STACKTRACES. The flag and the emptied vector are near the object's
 * end; in a release that has moved them, the getter is asked after all. */
static bool has_freed_saved(const void *node, const void *class)
{
    enum { FLAG = -4, VECTOR = -12 };
    if (strcmp(FIELD(char *, class, CLASS_NAME), "torch._C._FunctionBase") != 0)
        return false;
    words end = (words)((const char *)node + FIELD(size_t, class, CLASS_BASIC_SIZE));
    return (uint8_t)(uintptr_t)end[FLAG] == 1 && end[VECTOR] == end[VECTOR + 1];
}

static void follow(uint32_t node, const void *class, const struct getter_definition *getter)
{
    bool is_next = strcmp(getter->name, "next_functions") == 0;
    if (!is_next && (!starts_with(getter->name, "_raw_saved_") ||
                     has_freed_saved(visits.items[node].object, class)))
        return;
    const void *found = getter->get(visits.items[node].object, getter->closure);
    if (!found) { /* backward has freed what it saved */
        python.clear_error();
        return;
    }
    bool is_tuple = object_traits(found) & IS_CONTAINER;
    for (size_t i = 0; i < (is_tuple ? size_of(found) : 1); i++)
        (is_next ? add_next : add_saved)(node, is_tuple ? tuple_item(found, i) : found);
    python.release(found); /* it was made just now, and owns nothing of the job's */
}

/* The getter would make an object for the tensor, and look up an attribute of that. The tensor is
 * the member of the node that points back at it. */
static void add_leaf(uint32_t node)
{
    static size_t place;
    words members = ((words)visits.items[node].object)[WRAPPED_VALUE];
    for (size_t i = 1; !place && i < LONGEST_NODE; i++) {
        const void *word;
        if (guard_probe(&word, members + i, sizeof word) && is_native_object(word, TENSOR_CLASS) &&
            impl_accumulator(word, torch.is_intrusive) == members)
            place = i;
    }
    if (place && is_pointer(members[place]))
        visit_impl(node, members[place], LINK_HIDDEN, NULL);
}

void graphs_expand(uint32_t node)
{
    const void *class = class_of(visits.items[node].object);
    if (!class_has(class, TYPE_IS_HEAP) && strcmp(class_name(class), "AccumulateGrad") == 0)
        add_leaf(node);
    for (; class; class = FIELD(void *, class, CLASS_BASE)) {
        const struct getter_definition *getter = FIELD(void *, class, CLASS_GETTERS);
        for (; getter && getter->name; getter++)
            follow(node, class, getter);
    }
}

static void begin(uint32_t holder)
{
    struct visit *at = &visits.items[holder];
    uint32_t first = visits.count;
    if (!at->is_impl) {
        graphs_expand(holder);
    } else if (torch.to_object) {
        /* With no control block, a std::shared_ptr counts nothing. */
        const void *node = torch.to_object((const void *[]){impl_graph(at->object), NULL});
        if (!node)
            python.clear_error();
        visit_object(holder, node, LINK_HIDDEN, NULL);
    }
    for (uint32_t added = first; !at->graph && added < visits.count; added++)
        if (visits.items[added].parent)
            visits.items[added].graph = holder;
}

bool graphs_begin_next(void)
{
    if (!kept.count)
        return false;
    guard_attempt(begin, take_first());
    return true;
}
