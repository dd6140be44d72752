"""The table of hooks and cuda_abi.h, held against NVIDIA's headers from the PyTorch install."""

import re
import subprocess
import sysconfig
from fnmatch import fnmatchcase
from pathlib import Path

from support.harness import ROOT

PACKAGES = Path(sysconfig.get_path("purelib"))
HEADERS = PACKAGES / "nvidia/cu13/include"
CRT_HEADERS = PACKAGES / "triton/backends/nvidia/include"

CONCERNS_MEMORY = re.compile(
    r"Mem|Array|Ipc|Multicast|Load|Unload|Ctx(Create|Destroy|Detach|SetLimit)|PrimaryCtx"
    r"|Graph(AddNode|Launch|Upload|Instantiate)|(Begin|End)Capture"
    r"|Launch(Cooperative)?Kernel"
)
HEADERS_VERSION = 13000  # test_real_driver.py holds newer rows against the driver itself
MOST_ARGUMENTS, MOST_WHERE_ONLY_THE_RESULT_COUNTS = 9, 11


def hooks():
    table = (ROOT / "src/recorder/hooks/hook_table.h").read_text().replace("\\\n", "")
    return re.findall(r'X\((cu\w+),\s*(?:"(\w+)"|NULL),\s*(\d+),\s*(\w+)\)', table)


def abis():
    """(name, version) -> parameters, for each ABI of each driver call."""
    typedefs = (HEADERS / "cudaTypedefs.h").read_text()
    found = re.findall(
        r"\*PFN_(cu\w+?)_v(\d{4,5})(?:_pt[sd][zs])?\)\s*\((.*?)\);", typedefs, re.DOTALL
    )
    return {(name, int(version)): parameters for name, version, parameters in found}


def declared_calls():
    names = re.findall(r"CUresult\s+CUDAAPI\s+(cu\w+)\s*\(", (HEADERS / "cuda.h").read_text())
    return {re.sub(r"(_v\d+)?(_pt[sd][zs])?$", "", name) for name in names}


def excuses():
    text = (Path(__file__).parent / "unhooked_calls.txt").read_text()
    return re.sub(r"#.*|\[[^]]+\]", "", text).split()


def unhooked():
    first_hooked = {}
    for _, name, version, _ in hooks():
        first_hooked.setdefault(name, int(version))
    for name in filter(CONCERNS_MEMORY.search, declared_calls()):
        if name not in first_hooked:
            yield name
    for name, version in abis():
        if version < first_hooked.get(name, 0):
            yield f"{name}@{version}"


def test_every_memory_call_is_hooked_or_has_a_reason():
    assert len(declared_calls()) > 400
    patterns, calls = excuses(), set(unhooked())
    assert {call for call in calls if not any(fnmatchcase(call, p) for p in patterns)} == set()
    assert [p for p in patterns if not any(fnmatchcase(call, p) for call in calls)] == []


def test_each_abi_of_a_hooked_call_has_the_arguments_of_its_row():
    def count(parameters):
        return 0 if parameters.strip() == "void" else parameters.count(",") + 1

    # These later forms add an argument at the end, which their handlers do not read.
    longer = {("cuGetProcAddress", 12000), ("cuCtxSynchronize", 13000)}
    known, rows = abis(), {(name, int(version)) for _, name, version, _ in hooks() if name}
    assert {row for row in rows if row[1] <= HEADERS_VERSION} <= known.keys()
    by_result = {name for _, name, _, handler in hooks() if handler.startswith("ATTEMPT_")}
    for (name, version), parameters in known.items():
        older = [row for row in rows if row[0] == name and row[1] <= version]
        if older:
            most = MOST_WHERE_ONLY_THE_RESULT_COUNTS if name in by_result else MOST_ARGUMENTS
            assert count(parameters) <= most
            expected = count(known[max(older)]) + ((name, version) in longer)
            assert count(parameters) == expected, name


def test_every_exported_name_is_one_of_nvidias():
    text = "".join(
        path.read_text() for path in (HEADERS / "cuda.h", HEADERS / "cuda_runtime_api.h")
    )
    words = set(re.findall(r"\w+", text))
    per_thread = set(re.findall(r"__CUDA(?:RT)?_API_PTSZ\((\w+)\)", text))
    names = {name for name, _, version, _ in hooks() if int(version) <= HEADERS_VERSION}
    plain = {name for name in names if not name.endswith("_ptsz")}
    assert plain <= words
    per_thread.remove("cudaEventRecord")  # hooked for PyTorch's allocator, which has no such form
    assert names - plain == {f"{name}_ptsz" for name in plain & per_thread}


EQUAL = {
    "CUDA_OK": ["CUDA_SUCCESS", "cudaSuccess"],
    "CUDA_OUT_OF_MEMORY": ["CUDA_ERROR_OUT_OF_MEMORY", "cudaErrorMemoryAllocation"],
    "CUDA_NOT_INITIALIZED": ["CUDA_ERROR_NOT_INITIALIZED", "cudaErrorInitializationError"],
    "CUDA_LOCATION_DEVICE": ["CU_MEM_LOCATION_TYPE_DEVICE", "cudaMemLocationTypeDevice"],
    "CUDA_ALLOCATION_MANAGED": ["CU_MEM_ALLOCATION_TYPE_MANAGED", "cudaMemAllocationTypeManaged"],
    "CUDA_DEVICE_INTEGRATED": ["CU_DEVICE_ATTRIBUTE_INTEGRATED"],
    "CUDA_DEVICE_USES_HOST_PAGES": [
        "CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES"
    ],
    "CUDA_DEVICE_MPS": ["CU_DEVICE_ATTRIBUTE_MPS_ENABLED"],
    "CUDA_POINTER_DEVICE": ["CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL"],
    "CUDA_POINTER_POOL": ["CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE"],
    "CUDA_POOL_RESERVED": ["CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT"],
    "CUDA_GRAPH_RESERVED": ["CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT"],
    "CUDA_CAPTURE_RELAXED": ["CU_STREAM_CAPTURE_MODE_RELAXED"],
    "CUDA_STREAM_PER_THREAD": ["CU_STREAM_PER_THREAD", "cudaStreamPerThread"],
    "CUDA_ARRAY_LAYERED": ["CUDA_ARRAY3D_LAYERED", "cudaArrayLayered"],
    "CUDA_ARRAY_CUBEMAP": ["CUDA_ARRAY3D_CUBEMAP", "cudaArrayCubemap"],
    "CUDA_ARRAY_SPARSE": ["CUDA_ARRAY3D_SPARSE", "cudaArraySparse"],
    "CUDA_ARRAY_DEFERRED": ["CUDA_ARRAY3D_DEFERRED_MAPPING", "cudaArrayDeferredMapping"],
    "CUDA_NEWEST_KNOWN": ["CUDA_VERSION"],
}
PROPERTIES = "allocation_type={} location_type=location.type location_id=location.id"
LAYOUTS = [
    ("cuda_memory_properties", "CUmemAllocationProp", PROPERTIES.format("type")),
    ("cuda_memory_properties", "CUmemPoolProps", PROPERTIES.format("allocType")),
    ("cuda_memory_properties", "struct cudaMemPoolProps", PROPERTIES.format("allocType")),
    (
        "cuda_array",
        "CUDA_ARRAY_DESCRIPTOR",
        "width=Width height=Height format=Format channels=NumChannels",
    ),
    (
        "cuda_array_3d",
        "CUDA_ARRAY3D_DESCRIPTOR",
        "width=Width height=Height depth=Depth format=Format channels=NumChannels flags=Flags",
    ),
    ("cuda_channels", "struct cudaChannelFormatDesc", "bits[0]=x bits[1]=y bits[2]=z bits[3]=w"),
    ("cuda_pitched", "struct cudaPitchedPtr", "address=ptr pitch=pitch"),
]


def test_our_constants_and_layouts_are_nvidias():
    constants = re.findall(r"(CUDA_\w+) =", (ROOT / "src/recorder/capture/cuda_abi.h").read_text())
    assert set(constants) == EQUAL.keys()
    claims = [f"(long){ours} == (long){name}" for ours, names in EQUAL.items() for name in names]
    for ours, theirs, pairs in LAYOUTS:
        for own, field in (pair.split("=") for pair in pairs.split()):
            claims.append(f"offsetof(struct {ours}, {own}) == offsetof({theirs}, {field})")
            claims.append(
                f"sizeof(((struct {ours} *)0)->{own}) == sizeof((({theirs} *)0)->{field})"
            )
    headers = ("stddef.h", "cuda.h", "driver_types.h", "recorder/capture/cuda_abi.h")
    source = "".join(f"#include <{header}>\n" for header in headers)
    source += "".join(f'_Static_assert({claim}, "{claim}");\n' for claim in claims)
    includes = [f"-I{folder}" for folder in (ROOT / "src", HEADERS, CRT_HEADERS)]
    command = ["cc", "-xc", "-fsyntax-only", *includes, "-"]
    result = subprocess.run(command, input=source, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
