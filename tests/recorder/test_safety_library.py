"""What the library brings into every process that it is preloaded in."""

import re
import subprocess

from support.harness import BUILD, LIBRARY, ROOT

C_LIBRARY_HOOKS = {
    "dlsym",
    "dlclose",
    "dl_iterate_phdr",
    "_exit",
    "_Exit",
    "kill",
    "killpg",
    "raise",
    "syscall",
}
BACKWARD = "_ZN5torch8autograd6Engine7execute"
ERROR_IN_PYTHON = "_ZN5torch27get_cpp_stacktraces_enabledEv"
MAKES_TENSOR = "_ZN2at(6detail(13empty|21empty_strided)_generic|6native12resize_cuda_)E"
ROUNDING = "AllocatorConfig24roundup_power2_divisionsEm"


def output_of(*command):
    return subprocess.run([*command, LIBRARY], capture_output=True, text=True, check=True).stdout


def symbols(which):
    return {line.split()[-1].split("@")[0] for line in output_of("nm", "-D", which).splitlines()}


def test_the_exports_are_the_hooks_and_the_public_header():
    table = (ROOT / "src/recorder/hooks/hook_table.h").read_text()
    hooks = set(re.findall(r"^\s+X\((\w+),", table, re.MULTILINE))
    public = set(re.findall(r"\bcutrace_\w+", (ROOT / "include/cutrace.h").read_text()))
    for file in (ROOT / "python/cutrace").glob("*.py"):
        public |= set(re.findall(r"\bcutrace_python_\w+", file.read_text()))
    exports = symbols("--defined-only") - {"_etext"}  # the linker lists it, as a local symbol
    assert {"cudaMalloc", "cuMemAlloc_v2"} <= hooks
    assert hooks | C_LIBRARY_HOOKS <= exports
    others = exports - hooks - C_LIBRARY_HOOKS - public - {ERROR_IN_PYTHON}
    others = {name for name in others if not re.match(MAKES_TENSOR, name)}
    assert {name[: len(BACKWARD)] for name in others if not name.endswith(ROUNDING)} == {BACKWARD}


def test_it_frees_nothing_that_the_c_library_allocated():
    """Under a sanitizer that is on another heap: see src/recorder/loader/sanitizer.h."""
    allocates = r"strn?dup|v?asprintf|scandir|realpath|get(line|delim|_current_dir)|memstream"
    assert not [name for name in symbols("--undefined-only") if re.search(allocates, name)]


def test_it_cannot_unwind_abort_or_use_the_jobs_streams():
    imports = symbols("--undefined-only")
    assert not [name for name in imports if re.match(r"_Unwind|_U[Lx]|unw_|cu[A-Zd]|_?Py", name)]
    assert not imports & {"abort", "stdout", "stderr", "printf", "puts", "signal"}


def test_it_calls_nothing_that_takes_pages_of_the_jobs_stack():
    """In older releases of glibc these use alloca freely."""
    assert not symbols("--undefined-only") & {"realpath", "canonicalize_file_name", "glob", "nftw"}


def test_its_thread_storage_needs_no_help_from_the_loader():
    """In glibc 2.17 that takes the loader's lock, which a thread that waits for ours may hold."""
    assert "__tls_get_addr" not in symbols("--undefined-only")
    assert "TLSDESC" not in output_of("readelf", "-rW")


def test_no_other_file_calls_the_loader():
    takes_a_lock = r"dl(?:open|close|v?sym|addr1?|_iterate_phdr)|loader_symbol|backtrace"
    objects = [
        BUILD / "obj" / source.relative_to(ROOT).with_suffix(".o")
        for folder in ("base", "recorder")
        for source in ROOT.glob(f"src/{folder}/**/*.c")
    ]
    listing = subprocess.check_output(["nm", "--print-file-name", *objects], text=True)
    callers = set(re.findall(rf"(\w+)\.o: +U (?:{takes_a_lock})$", listing, re.MULTILINE))
    at_start = {"late_start", "libraries", "link_map", "loader_locks"}
    in_the_jobs_dlsym_or_dlclose = {"loader", "dlsym", "binding"}
    awaited_with_a_deadline = {"native", "nvml"}
    assert callers == at_start | in_the_jobs_dlsym_or_dlclose | awaited_with_a_deadline


def test_it_needs_no_executable_stack_and_little_thread_storage():
    segments = {line.split()[0]: line.split() for line in output_of("readelf", "-lW").split("\n  ")}
    assert segments["GNU_STACK"][6] == "RW"
    assert int(segments["TLS"][5], 16) <= 128
