/* Which binary an address belongs to, against this program's own headers. */
#include "../support/unit.h"

#include "recorder/loader/loader.h"
#include "recorder/stacks/modules.h"

#include <link.h>

extern const ElfW(Ehdr) __ehdr_start;

_Atomic uint64_t loader_unloads;

/* A gap may be megabytes wide, and the kernel puts other libraries into it. */
TEST(the_gaps_between_segments_are_not_part_of_a_binary)
{
    uintptr_t base = (uintptr_t)&__ehdr_start, previous_end = 0;
    const ElfW(Phdr) *segments = (const void *)(base + __ehdr_start.e_phoff);
    uint64_t identity = module_at(base)->identity;
    size_t gaps = 0;
    for (const ElfW(Phdr) *at = segments; at < segments + __ehdr_start.e_phnum; at++) {
        if (at->p_type != PT_LOAD)
            continue;
        uintptr_t start = base + at->p_vaddr, end = start + at->p_memsz;
        assert_int_equal(module_at(start)->identity, identity);
        assert_int_equal(module_at(end - 1)->bias, base);
        if (previous_end && previous_end < start) {
            assert_null(module_at(previous_end));
            assert_null(module_at(start - 1));
            gaps++;
        }
        previous_end = end;
    }
    assert_true(gaps > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_gaps_between_segments_are_not_part_of_a_binary),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
