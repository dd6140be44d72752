"""Sleep mode, as vLLM and torch_memory_saver have it: a pool's pages are unmapped under its tensors
to lend the GPU out, and mapped again later.

The allocator is Python over the driver, so that this needs no compiler. Sizes are in parts, each a
sixteenth of what is free at the start. Every point has `used`, the driver's own figure, and
`asleep` and `unmapped`, which PyTorch counts as allocated and as reserved with no pages.
"""

import ctypes
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

import torch
from probe import MIB, here, point, refused, run_named, take

driver = ctypes.CDLL("libcuda.so.1")
PINNED = DEVICE = 1
READ_WRITE = 3


def call(name, *arguments):
    values = (c_uint64(a) if isinstance(a, int) else a for a in arguments)
    if status := getattr(driver, name)(*values):
        raise RuntimeError(f"{name}: {'out of memory' if status == 2 else status}")


class Pool:
    def __init__(self):
        self.sizes, self.handles = {}, {}
        self.callbacks = (
            ctypes.CFUNCTYPE(c_void_p, c_size_t, c_int, c_void_p)(self.allocate),
            ctypes.CFUNCTYPE(None, c_void_p, c_size_t, c_int, c_void_p)(self.free),
        )
        addresses = (ctypes.cast(callback, c_void_p).value for callback in self.callbacks)
        self.allocator = torch._C._cuda_customAllocator(*addresses)
        self.pool = torch.cuda.MemPool(self.allocator)

    def take(self, size):
        with torch.cuda.use_mem_pool(self.pool):
            return take(size)

    def allocate(self, size, device, stream):
        address = c_uint64()
        call("cuMemAddressReserve", byref(address), size, 0, 0, 0)
        self.sizes[address.value] = size
        self.map(address.value)
        return address.value

    def free(self, address, size, device, stream):
        if address in self.handles:
            self.unmap(address)
        call("cuMemAddressFree", address, self.sizes.pop(address))

    def map(self, address):
        size, handle = self.sizes[address], c_uint64()
        call("cuMemCreate", byref(handle), size, (c_int * 8)(PINNED, 0, DEVICE, 0), 0)
        call("cuMemMap", address, size, 0, handle, 0)
        call("cuMemSetAccess", address, size, (c_int * 3)(DEVICE, 0, READ_WRITE), 1)
        self.handles[address] = handle

    def unmap(self, address):
        call("cuMemUnmap", address, self.sizes[address])
        call("cuMemRelease", self.handles.pop(address))

    def sleep(self):
        torch.cuda.synchronize()
        for address in list(self.handles):
            self.unmap(address)

    def wake(self):
        for address in self.sizes:
            if address not in self.handles:
                self.map(address)


class Server:
    """Weights of one part that stay, and a pool with 8 parts of tensors and an empty segment."""

    def __init__(self):
        self.part = torch.cuda.mem_get_info()[0] // 16 // (2 * MIB) * 2 * MIB
        self.weights = take(self.part)
        self.pool = Pool()
        self.cache, self.line = [self.pool.take(2 * self.part) for _ in range(4)], here()
        self.pool.take(self.part)
        self.point("start")
        self.pool.sleep()

    def point(self, name, **facts):
        free, capacity = torch.cuda.mem_get_info()
        unmapped = {a: size for a, size in self.pool.sizes.items() if a not in self.pool.handles}
        asleep = sum(t.numel() for t in self.cache if t.data_ptr() in unmapped)
        facts |= {"asleep": asleep, "unmapped": sum(unmapped.values()), "used": capacity - free}
        point(name, with_map=False, part=self.part, line=self.line, **facts)

    def fill(self):
        hoard = []
        while True:
            try:
                hoard.append(take(self.part))
            except torch.cuda.OutOfMemoryError:
                self.point("oom")
                return

    def close(self):
        """PyTorch frees the pool's segments through its allocator, asleep or not."""
        self.cache.clear()
        del self.pool.pool
        torch.cuda.empty_cache()
        take(512)
        self.point("closed")


def healthy(churn=0):
    """Trains on 12 parts while the pool sleeps. `churn` small tensors a round fill a ring."""
    server = Server()
    for _ in range(3):
        work = [take(server.part) for _ in range(12)]
        server.point("training")
        del work
        for i in range(churn):
            take(512 * (1 + i * i % 2039))
        server.point("trained")
        torch.cuda.empty_cache()
        server.pool.wake()
        server.point("awake")
        server.pool.sleep()
        server.cache.pop()
        server.point("freed asleep")
    server.close()


def asleep():
    server = Server()
    server.fill()
    server.close()


def awake():
    server = Server()
    server.pool.wake()
    server.fill()
    server.close()


def waking():
    """Training has left its cache behind, so there is no room to wake."""
    server = Server()
    take(12 * server.part)
    refused(server.pool.wake)
    server.point("oom")
    server.close()


def displaced():
    """Live tensors have taken the place of one large tensor that is to wake."""
    server = Server()
    server.cache.append(server.pool.take(7 * server.part))
    server.pool.sleep()
    kept = take(10 * server.part)
    refused(lambda: server.pool.map(server.cache[-1].data_ptr()))
    server.point("oom")
    del kept
    server.close()


run_named(globals())
