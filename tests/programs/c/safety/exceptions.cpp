// Unwinds through frames that allocate and free, and says whose unwinder did it.
#include <cstdio>
#include <cstring>
#include <dlfcn.h>
#include <pthread.h>
#include <stdexcept>
#include <unwind.h>

extern "C" int cudaMalloc(void **pointer, size_t bytes);
extern "C" int cudaFree(void *pointer);

namespace
{
struct Block {
    void *address = nullptr;
    explicit Block(size_t bytes)
    {
        if (cudaMalloc(&address, bytes) != 0)
            throw std::runtime_error("out of memory");
    }
    ~Block()
    {
        std::printf("freed with status %d\n", cudaFree(address));
    }
};

void *exit_thread(void *)
{
    Block block(2000);
    pthread_exit(nullptr);
}
} // namespace

extern "C" void throw_and_exit()
{
    try {
        Block small(1000), huge(size_t{1} << 40);
    } catch (const std::runtime_error &error) {
        std::printf("caught: %s\n", error.what());
    }
    pthread_t thread;
    pthread_create(&thread, nullptr, exit_thread, nullptr);
    pthread_join(thread, nullptr);

    Dl_info unwinder;
    dladdr(reinterpret_cast<void *>(_Unwind_Resume), &unwinder);
    std::printf("unwinder: %s\n", std::strrchr(unwinder.dli_fname, '/') + 1);
}
