/* What is read from the link maps, against the loader's own answers. */
#include "../support/unit.h"

#include "recorder/loader/libraries.h"

#include <dlfcn.h>

struct listing {
    struct dl_phdr_info libraries[128];
    size_t count;
};

static int append(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    struct listing *listing = context;
    memcpy(&listing->libraries[listing->count++], info, offsetof(struct dl_phdr_info, dlpi_adds));
    return listing->count == COUNT_OF(listing->libraries);
}

TEST(the_walk_gives_what_dl_iterate_phdr_gives)
{
    static struct listing ours, theirs;
    libraries_each(append, &ours);
    dl_iterate_phdr(append, &theirs);
    assert_true(theirs.count > 3);
    assert_int_equal(ours.count, theirs.count);
    for (size_t i = 0; i < ours.count; i++) {
        assert_int_equal(ours.libraries[i].dlpi_addr, theirs.libraries[i].dlpi_addr);
        assert_string_equal(ours.libraries[i].dlpi_name, theirs.libraries[i].dlpi_name);
        assert_ptr_equal(ours.libraries[i].dlpi_phdr, theirs.libraries[i].dlpi_phdr);
        assert_int_equal(ours.libraries[i].dlpi_phnum, theirs.libraries[i].dlpi_phnum);
    }
}

TEST(a_library_joins_the_global_scope_when_dlsym_says_so)
{
    void *library = dlopen("libdw.so.1", RTLD_NOW | RTLD_LOCAL);
    assert_non_null(library);
    assert_null(dlsym(RTLD_DEFAULT, "dwarf_begin"));
    assert_null(libraries_global_symbol("dwarf_begin"));
    assert_ptr_equal(dlopen("libdw.so.1", RTLD_NOW | RTLD_GLOBAL), library);
    assert_ptr_equal(libraries_global_symbol("dwarf_begin"), dlsym(library, "dwarf_begin"));
    assert_ptr_equal(libraries_global_symbol("zip_open"), dlsym(RTLD_DEFAULT, "zip_open"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_walk_gives_what_dl_iterate_phdr_gives),
        cmocka_unit_test(a_library_joins_the_global_scope_when_dlsym_says_so),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
