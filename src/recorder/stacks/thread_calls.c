#include "recorder/stacks/thread_calls.h"

#include "base/host.h"
#include "recorder/loader/arch.h"
#include "recorder/loader/peek.h"

#include <dirent.h>
#include <stdio.h>

/* More than a call into a library takes, and less than lies between two threads' stacks. */
#define DEEPEST_CALL (256 * KIB)
#define DEEPEST_UNSEEN_CALL (32 * KIB)

/* The file says "running", or ends with the stack pointer and the program counter. */
static uintptr_t stack_pointer_in(char *text)
{
    char *counter = strrchr(text, ' ');
    if (!counter)
        return 0;
    *counter = 0;
    const char *pointer = strrchr(text, ' ');
    return pointer ? strtoull(pointer, NULL, 16) : 0;
}

void threads_list_blocked(stack_pointers *blocked)
{
    AUTO_FREE struct buffer text = {0};
    char name[48];
    DIR *tasks = opendir("/proc/self/task");
    for (const struct dirent *task; tasks && (task = readdir(tasks));) {
        if (task->d_name[0] == '.')
            continue;
        snprintf(name, sizeof name, "task/%.20s/syscall", task->d_name);
        host_read_process_file((uint64_t)getpid(), name, &text);
        uintptr_t pointer = stack_pointer_in((char *)text.items);
        if (pointer)
            *vec_push(blocked) = pointer;
    }
    if (tasks)
        closedir(tasks);
}

/* A pointer to a function is no sign of a call, so the instruction before must be one. */
static bool returns_into(uintptr_t word, uintptr_t start, uintptr_t end)
{
    uint8_t before[8];
    uintptr_t address = arch_code_address(word);
    return address > start && address <= end &&
           peek(before, (const void *)(address - sizeof before), sizeof before) &&
           arch_ends_in_call(before);
}

enum call_evidence thread_calls(const stack_pointers *blocked, const void *top, uintptr_t start,
                                uintptr_t end)
{
    uintptr_t words[128], at = (uintptr_t)top & -sizeof *words, bottom = 0;
    vec_each (pointer, blocked)
        if (at - *pointer < DEEPEST_CALL)
            bottom = max_u64(bottom, *pointer);
    enum call_evidence found = bottom ? CALL_UNDER_WAY : CALL_PERHAPS;
    for (bottom = bottom ? bottom : at - DEEPEST_UNSEEN_CALL; at > bottom;) {
        size_t size = min_u64(sizeof words, at - bottom);
        at -= size;
        if (!peek(words, (const void *)at, size))
            break;
        for (size_t i = 0; i < size / sizeof *words; i++)
            if (returns_into(words[i], start, end))
                return found;
    }
    return CALL_NONE;
}
