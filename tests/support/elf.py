"""What readelf says of a binary: its build ID, and what it asks of the loader."""

import re
import subprocess

# musl answers to these itself.
C_LIBRARIES = {"libc.so.6", "libdl.so.2", "libpthread.so.0"}


def readelf(library, option):
    return subprocess.check_output(["readelf", "--wide", option, library], text=True)


def imports(library):
    """Each one's type, binding and name, with any version."""
    return re.findall(r"(\w+) +(\w+) +DEFAULT +UND (\S+)", readelf(library, "--dyn-syms"))


def assert_any_loader_takes(library):
    """Holds for musl's loader, and for glibc's from 2.17 on."""
    assert {binding for _, binding, _ in imports(library)} == {"WEAK"}
    assert set(re.findall(r"\(NEEDED\).*\[(.+)\]", readelf(library, "--dynamic"))) <= C_LIBRARIES
    versions = re.findall(r"Name: (\S+)", readelf(library, "--version-info"))
    assert all(re.fullmatch(r"GLIBC_2\.(\d|1[0-7])(\.\d+)?", version) for version in versions)
    kinds = set(re.findall(r" R_(?:X86_64|AARCH64)_(\w+)", readelf(library, "--relocs")))
    known_to_musl = {"64", "ABS64", "RELATIVE", "GLOB_DAT", "JUMP_SLOT", "TPOFF64", "TLS_TPREL64"}
    assert "RELATIVE" in kinds and kinds <= known_to_musl | {"TLS_TPREL"}


def build_id(program):
    return readelf(program, "--notes").split("Build ID: ")[1].split()[0]
