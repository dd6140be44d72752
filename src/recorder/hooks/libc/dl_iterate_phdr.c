/* ASan's shared runtime ends a program before main unless it is the first library that
 * dl_iterate_phdr lists, for fear of one that takes malloc from it. We take none, so ASan is shown
 * the list with us at its end. __asan_default_options could turn the check off, but a program's own
 * would replace ours, and the check still serves for other libraries. */
#include "recorder/loader/arch.h"
#include "recorder/loader/libraries.h"
#include "recorder/loader/link_map.h"
#include "recorder/loader/mode.h"
#include "recorder/loader/sanitizer.h"

#if !LIBRARY_IS_SANITIZED

typedef int list_function(library_visitor *visit, void *context);

static list_function *next_list(void)
{
    static void *_Atomic next;
    return libraries_next_once(&next, "dl_iterate_phdr");
}

struct pass {
    library_visitor *visit;
    void *context;
    bool of_copies;
};

static int visit_in_pass(struct dl_phdr_info *info, size_t size, void *context)
{
    const struct pass *pass = context;
    const struct link_map *library = libraries_first();
    while (library && library->l_name != info->dlpi_name)
        library = library->l_next;
    bool is_copy = library && library_is_cutrace(library);
    return is_copy == pass->of_copies ? pass->visit(info, size, pass->context) : 0;
}

static int list_copies_last(library_visitor *visit, void *context)
{
    int result = next_list()(visit_in_pass, &(struct pass){visit, context, false});
    return result ? result : next_list()(visit_in_pass, &(struct pass){visit, context, true});
}

__attribute__((used)) static list_function *choose_list(library_visitor *visit, void *context,
                                                        const void *caller)
{
    (void)visit, (void)context;
    if (is_relocated())
        library_mode();
    return sanitizer_is_shared_asan(caller) ? list_copies_last : next_list();
}

/* glibc lists the namespace of the return address. */
__asm__(FORWARDING_FUNCTION(dl_iterate_phdr, choose_list));

#endif
