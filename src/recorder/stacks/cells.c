#include "recorder/stacks/cells.h"

#include "base/hash.h"
#include "base/packages.h"
#include "base/units.h"
#include "recorder/python/objects.h"
#include "recorder/python/stack.h"
#include "recorder/shared/record.h"

#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>

/* A trace has room for 4,096 notes. Later cells go by their files. */
enum { MOST_CELLS = 1024 };

#define NO_NUMBER UINT64_MAX

static struct {
    _Atomic bool are_seen;
    struct hash_table numbers; /* as recorded, by the hash of the file */
    const void *shell;         /* it lasts as long as the process, and any thread can ask it */
} cells;

/* IPython puts its own method get_ipython in a cell's globals, and among the builtins. */
static const void *find_shell(void)
{
    const void *frame = python_own_frame();
    const void *globals =
        frame ? peek_pointer(frame, python_frame_globals(&python_interpreter()->layout)) : NULL;
    const void *method = python_dict_value(globals, "get_ipython");
    if (!method)
        method = python_dict_value(python_dict_value(globals, "__builtins__"), "get_ipython");
    return python_attribute(method, "__self__");
}

/* IPython's tracebacks take their numbers from this very dictionary. IPython 7 has none, and there
 * the Python module supplies it. */
static void list_files(item_list *files)
{
    python_forget_objects();
    cells.shell = cells.shell ? cells.shell : find_shell();
    const void *compiler = python_attribute(cells.shell, "compile");
    python_dict_items(files, python_attribute(compiler, "_filename_map"));
}

void cells_record_numbers(void *argument)
{
    uint32_t *latest = argument;
    AUTO_FREE item_list files = {0};
    list_files(&files);
    const void *traits = python_attribute(cells.shell, "_trait_values");
    *latest = python_small_integer(python_dict_value(traits, "execution_count"));
    vec_each (item, &files) {
        AUTO_FREE char *file = python_read_text(item->key, PATH_MAX);
        uint32_t number = python_small_integer(item->value);
        uint64_t recorded = file ? hash_get(&cells.numbers, hash_text(0, file)) : 0;
        if (!number || !recorded || recorded == number)
            continue;
        AUTO_FREE char *key = memory_printf(NOTE_CELL "%s", file);
        record_note(key, format_short("%" PRIu32, number).text);
        hash_put(&cells.numbers, hash_text(0, file), number);
    }
}

void cells_see_file(const char *file)
{
    if (!path_is_notebook_cell(file) || cells.numbers.count >= MOST_CELLS)
        return;
    cells.are_seen = true;
    if (!hash_get(&cells.numbers, hash_text(0, file)))
        hash_put(&cells.numbers, hash_text(0, file), NO_NUMBER);
    if (hash_get(&cells.numbers, hash_text(0, file)) == NO_NUMBER)
        cells_record_numbers(&(uint32_t){0});
}

bool cells_are_seen(void)
{
    return cells.are_seen;
}
