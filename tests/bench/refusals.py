"""The processor time that it takes to refuse each of the tests' files that are past a limit."""

import pickle
import resource
import tempfile
from pathlib import Path

from measuring import Spread, row
from support.bad_snapshots import BAD_SNAPSHOTS
from support.bad_streams import BAD_STREAMS
from support.bad_zips import BAD_ZIPS
from support.harness import report_within_limits


def seconds_to_refuse(path):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert report_within_limits(path).returncode == 2
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main():
    families = {"zips": BAD_ZIPS, "tars and streams": BAD_STREAMS, "snapshots": BAD_SNAPSHOTS}
    for family, files in families.items():
        times = {}
        with tempfile.NamedTemporaryFile() as file:
            for name, (make, _) in files.items():
                data = make()
                Path(file.name).write_bytes(data if isinstance(data, bytes) else pickle.dumps(data))
                times[name] = Spread.of([seconds_to_refuse(file.name) for _ in range(5)])
        name = max(times, key=lambda name: times[name].median)
        slowest = times[name]
        row(
            f"slowest of {len(times)} {family}: {name}",
            slowest.show(1e3, "ms"),
            "at most 1 s",
            slowest.median <= 1,
        )


main()
