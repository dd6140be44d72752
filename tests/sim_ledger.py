"""The simulated device's ledger, as a process on it reads it."""

import ctypes

# As in struct cusim_totals.
KINDS = (
    *("context", "direct", "pool_used", "pool_reserved", "vmm", "arrays"),
    *("graph_used", "graph_reserved", "modules", "managed", "pinned", "registered", "borrowed"),
    *("host_pool_used", "host_pool_reserved", "host_vmm"),
)


class Totals(ctypes.Structure):
    _fields_ = [(name, ctypes.c_uint64) for name in KINDS]


def read_ledger(device=0):
    totals = Totals()
    ctypes.CDLL("libcuda.so.1").cusim_ledger_v2(device, ctypes.byref(totals))
    return totals
