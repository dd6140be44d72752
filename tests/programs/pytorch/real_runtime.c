/* Shows which driver functions NVIDIA's runtime keeps. It stops when the simulated driver has no
 * private tables, but by then it has looked them all up, and they are in its data.
 *
 *   real_runtime find                  prints where it keeps the driver's cuMemAlloc and cuMemFree
 *   real_runtime call ALLOCATE FREE    calls what it keeps at those places */
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cuda_api.h"

static struct dl_phdr_info runtime;

/* With no shared runtime it is a part of the program, which comes first. */
static int choose_runtime(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    if (!runtime.dlpi_phdr || strstr(info->dlpi_name, "libcudart"))
        runtime = *info;
    return 0;
}

static void print_places_of(const void *function)
{
    for (const ElfW(Phdr) *part = runtime.dlpi_phdr; part < runtime.dlpi_phdr + runtime.dlpi_phnum;
         part++) {
        if (part->p_type != PT_LOAD || !(part->p_flags & PF_W))
            continue;
        for (size_t at = (part->p_vaddr + 7) / 8 * 8; at + 8 <= part->p_vaddr + part->p_memsz;
             at += 8)
            if (*(void **)(runtime.dlpi_addr + at) == function)
                printf("%zu ", at);
    }
    printf("\n");
}

static void *kept_at(const char *place)
{
    return *(void **)(runtime.dlpi_addr + atol(place));
}

#define FROM_DRIVER(name) ((__typeof__(name) *)dlsym(driver, #name))

int main(int argc, char **argv)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    int count;
    printf("%d\n", cudaGetDeviceCount(&count));
    dl_iterate_phdr(choose_runtime, NULL);
    if (argc < 4) {
        print_places_of(FROM_DRIVER(cuMemAlloc_v2));
        print_places_of(FROM_DRIVER(cuMemFree_v2));
        return 0;
    }
    __typeof__(cuMemAlloc_v2) *allocate = kept_at(argv[2]);
    __typeof__(cuMemFree_v2) *give_back = kept_at(argv[3]);
    CUcontext context;
    CUdeviceptr block;
    return FROM_DRIVER(cuInit)(0) || FROM_DRIVER(cuDevicePrimaryCtxRetain)(&context, 0) ||
           FROM_DRIVER(cuCtxSetCurrent)(context) || allocate(&block, 1000) ||
           allocate(&block, 200) || give_back(block);
}
