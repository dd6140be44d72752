import jax
import jax.numpy as jnp
from driver import enter_context, point

MIB = 1 << 20

enter_context()
device = jax.devices()[0]
point("before", result=int(jnp.arange(100).sum()), platform=device.platform)
array = jnp.ones(256 * MIB, jnp.uint8).block_until_ready()
point("after", bytes=array.nbytes)
point("end", result=int(array[:1000].astype(jnp.int32).sum()))
