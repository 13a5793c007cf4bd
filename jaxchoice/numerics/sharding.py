"""Rows spread over several devices and hosts, of which only sums are exchanged.

A `mesh` of None means one device, and then every function here does the plain thing.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.flatten_util import ravel_pytree
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from jaxchoice.errors import InputError

_AXIS = "rows"


def mesh_of(devices: Sequence[Any] | None) -> Mesh | None:
    """The mesh for a user's `devices`, with each host's together."""
    if devices is None:
        return None
    if not isinstance(devices, Sequence) or not devices or not all(isinstance(one, jax.Device) for one in devices):
        raise InputError(f"devices must be a list of JAX devices, such as jax.devices(), not {devices!r}")
    hosts = [device.process_index for device in devices]
    if len(set(devices)) < len(devices):
        raise InputError("devices must not repeat")
    if set(hosts) != {jax.process_index()} and np.ptp(np.bincount(hosts, minlength=jax.process_count())):
        raise InputError("devices must all be this host's own, or the same number from every host")
    return Mesh(np.array(sorted(devices, key=lambda device: device.process_index)), _AXIS, (AxisType.Auto,))


def own_shards(mesh: Mesh | None) -> int:
    """How many of the devices this host feeds."""
    return 1 if mesh is None else len(mesh.local_devices)


def from_hosts(value: Any, mesh: Mesh | None) -> Any:
    """Each host's small `value`, stacked. Every host must ask, in the same order and with the same shape."""
    if mesh is None or not mesh.is_multi_process:
        return value[None] if hasattr(value, "shape") else np.asarray(value)[None]
    from jax.experimental.multihost_utils import process_allgather

    # As bytes, since JAX would otherwise round to 32 bits.
    value = np.asarray(value)
    return np.array(process_allgather(value.ravel().view(np.uint8))).view(value.dtype).reshape(-1, *value.shape)


def shard(rows: Any, mesh: Mesh | None) -> Any:
    """Split the first axis of this host's arrays evenly over its devices, as its part of arrays over all hosts.

    All hosts must pass the same shapes. On the CPU, the result may share the arrays' memory.
    """
    if mesh is None:
        return jax.device_put(rows)
    layout = NamedSharding(mesh, PartitionSpec(_AXIS))
    if not mesh.is_multi_process:
        return jax.device_put(rows, layout)
    return jax.tree.map(lambda leaf: jax.make_array_from_process_local_data(layout, leaf), rows)


def sum_over_shards(
    function: Callable[..., tuple[Any, Any]], mesh: Mesh | None, shared: Any, *rows: Any
) -> tuple[Any, Any]:
    """Run `summands, new_rows = function(shared, *rows)` on each device's part of the first axis of all `rows`.

    Returns the summands added over the devices, which is all that crosses between them, and the new rows, which stay
    where they are. Either may be None. `jit`, `grad` and `vmap` work, if `function` closes over no traced array.
    """
    if mesh is None:
        return function(shared, *rows)

    def on_device(shared: Any, rows: Any) -> tuple[Any, Any]:
        summands, new_rows = function(shared, *rows)
        if summands is None:
            return None, new_rows
        flat, unflatten = ravel_pytree(summands)  # one message
        return unflatten(lax.psum(flat, _AXIS)), new_rows

    layout = PartitionSpec(), PartitionSpec(_AXIS)
    return jax.shard_map(on_device, mesh=mesh, in_specs=layout, out_specs=layout, check_vma=False)(shared, rows)


def map_shards(function: Callable[..., Any], mesh: Mesh | None, shared: Any, *rows: Any) -> Any:
    """`sum_over_shards` for a `function` that only gives new rows."""
    return sum_over_shards(lambda *given: (None, function(*given)), mesh, shared, *rows)[1]
