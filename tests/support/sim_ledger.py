"""The simulated device's ledger, as a process on it reads it."""

import ctypes

# As in struct cusim_totals.
KINDS = (
    *("context", "direct", "pool_used", "pool_reserved", "vmm", "arrays"),
    *("graph_used", "graph_reserved", "modules", "managed", "pinned", "registered", "borrowed"),
    *("host_pool_used", "host_pool_reserved", "host_vmm", "rounding"),
)


class Totals(ctypes.Structure):
    _fields_ = [(name, ctypes.c_uint64) for name in KINDS]

    @property
    def allocated(self):
        """The driver tells only the total of graph memory, so all of it counts."""
        return self.direct + self.arrays + self.vmm + self.graph_reserved + self.pool_used

    @property
    def reserved(self):
        return self.allocated - self.pool_used + self.pool_reserved


def read_ledger(device=0):
    totals = Totals()
    ctypes.CDLL("libcuda.so.1").cusim_ledger(device, ctypes.byref(totals))
    return totals


def printed_ledgers(stdout):
    """The lines of ledger_line.h, each as the monotonic time and a list of Totals by device."""
    lines = [line.split()[1:] for line in stdout.splitlines() if line.startswith("ledger ")]
    return [
        (int(time), [Totals(*map(int, words.split(","))) for words in devices])
        for time, *devices in lines
    ]


def without_ledgers(stdout):
    return [line for line in stdout.splitlines() if not line.startswith("ledger ")]
