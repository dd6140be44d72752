import cupy
from driver import enter_context, free_bytes, point

MIB = 1 << 20

enter_context()
pool = cupy.get_default_memory_pool()
point("before", result=int(cupy.arange(100).sum()), pool=pool.total_bytes())
array = cupy.zeros(256 * MIB, cupy.uint8)
point("after", pool=pool.total_bytes(), bytes=array.nbytes)
# The second fits only once the pool has given back the first.
size = free_bytes() // MIB * 6 // 10 * MIB
cupy.empty(size, cupy.uint8)
cupy.empty(size + 2 * MIB, cupy.uint8)
pool.free_all_blocks()
size = (free_bytes() // MIB + 256) * MIB
try:
    cupy.zeros(size, cupy.uint8)
except cupy.cuda.memory.OutOfMemoryError:
    point("oom", result="refused", requested=size)
