"""The names that the recorder exports and looks up are the ones that this release has."""

import re

from matrix.release import symbols
from support.harness import GIB, LIBRARY


def assert_hooked(importer, name):
    (symbol,) = [symbol for symbol in symbols(importer, "--undefined-only") if name in symbol]
    assert symbol in symbols(LIBRARY, "--defined-only")


def test_allocator_reports_are_hooked(release):
    release.need("usage hook")
    assert_hooked(release.libraries / "libc10_cuda.so", "reportMemoryUsageToProfiler")
    if release.has("OOM hook"):
        assert_hooked(release.libraries / "libc10_cuda.so", "reportOutOfMemoryToProfiler")


def test_the_autograd_engine_is_hooked(release):
    assert_hooked(release.libraries / "libtorch_python.so", "8autograd6Engine7executeE")
    assert_hooked(release.libraries / "libtorch_python.so", "8autograd6Engine11thread_initE")


def test_what_a_mangled_name_does_not_say(release):
    """Return types and layouts, from the release's own headers."""

    def declares(header, pattern):
        text = (release.libraries.parent / "include" / header).read_text()
        return re.search(pattern.replace(" ", r"\s+"), re.sub(r"//.*", "", text))

    assert declares("torch/csrc/autograd/engine.h", r"virtual variable_list execute\(")
    assert declares("torch/csrc/autograd/engine.h", r"void thread_init\(")
    assert declares("c10/core/Device.h", r"private: DeviceType type_; DeviceIndex index_ = -1;")
    assert declares("c10/core/Stream.h", r"private: Device device_; StreamId id_;")
    assert declares("c10/core/Stream.h", r"using StreamId = int(32|64)_t;")
    assert declares("c10/cuda/CUDAStream.h", r"private: Stream stream_; };")
    assert declares("c10/cuda/CUDAStream.h", r"cudaStream_t stream\(\) const;")
    assert declares("c10/cuda/CUDAStream.h", r"CUDAStream getCurrentCUDAStream\(DeviceIndex")
    assert {
        "_ZN3c104cuda20getCurrentCUDAStreamEa",
        "_ZNK3c104cuda10CUDAStream6streamEv",
    } <= symbols(release.libraries / "libc10_cuda.so", "--defined-only")


def test_the_stand_ins_suit_this_release(run, release, record_property):
    untraced = run("allocator.py", "describe_device", traced=False)
    assert untraced.point("device")["result"] == [GIB, 9, 132]
    versions = untraced.point("versions")["result"]
    assert versions[0].startswith(f"{release.row}.")
    record_property("versions", versions)
