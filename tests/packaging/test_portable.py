"""The wheels and the tarballs of `make dist`, for both architectures."""

import base64
import csv
import hashlib
import os
import platform
import re
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest
from support.elf import assert_any_loader_takes
from support.harness import BUILD, LIBRARY, MIB, ROOT, cutrace
from support.installed import (
    DEVICE,
    assert_is_the_demos_report,
    copy_demo,
    files_under,
    new_venv,
    pip,
    pip_in,
    run,
)

HERE = platform.machine()
VERSION = cutrace("--version").stdout.split()[1]
GLIBC = re.compile(r"lib(c|m|dl|pthread|rt)\.so\.\d|ld-linux.*")
CARRIED = {"bzip2", "elfutils", "jansson", "libarchive", "libiberty", "liblzma", "libunwind"}
CARRIED |= {"xxhash", "zlib", "zstd"}

by_architecture = pytest.mark.parametrize("arch", ["x86_64", "aarch64"])
by_kind = pytest.mark.parametrize("kind", ["wheel", "tarball"])


def package(kind, arch=HERE):
    pattern = {"wheel": f"py3-none-*_{arch}.whl", "tarball": f"linux-{arch}.tar.gz"}[kind]
    (path,) = BUILD.glob(f"dist/cutrace-{VERSION}-{pattern}")
    return path


def unpack(kind, arch, folder):
    folder.mkdir(parents=True)
    if kind == "wheel":
        zipfile.ZipFile(package(kind, arch)).extractall(folder)
    else:
        run("tar", "-xf", package(kind, arch), "-C", folder, "--strip-components=1")
    return folder


def binaries(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    found = {path.name: path for path in files if path.read_bytes().startswith(b"\x7fELF")}
    assert set(found) == {"cutrace", "libcutrace.so", "libunwind.so.8", "libdw.so.1", "libelf.so.1"}
    return found


def dynamic(path, tag):
    return set(re.findall(rf"\({tag}\).*\[(.+)\]", run("readelf", "-d", path).stdout))


def test_the_wheel_installs_and_uninstalls(elsewhere, tmp_path):
    venv = new_venv(tmp_path / "venv")
    before = files_under(venv)
    pip_in(venv, "install", "--no-index", "--find-links", BUILD / "dist", "cutrace")
    elsewhere.assert_pip_installed(venv)
    pip_in(venv, "uninstall", "--yes", "cutrace")
    assert files_under(venv) == before


@pytest.mark.parametrize("option", ["--target", "--prefix"])
def test_the_wheel_works_wherever_pip_puts_it(elsewhere, tmp_path, option):
    pip("install", "--no-index", option, tmp_path / "place", package("wheel"))
    (tmp_path / "place").rename(tmp_path / "moved")
    elsewhere.assert_records(tmp_path / "moved/bin")


@pytest.mark.parametrize("name", ["opt", "my tools"])
def test_the_tarball_works_wherever_it_is_unpacked(elsewhere, tmp_path, name):
    elsewhere.assert_records(unpack("tarball", HERE, tmp_path / name) / "bin")


def test_the_tarball_explains_a_pytorch_job(elsewhere, tmp_path):
    tree = unpack("tarball", HERE, tmp_path / "opt")
    elsewhere.assert_explains_pytorch(tree / "bin", tree / "share/cutrace/python")


def test_other_libraries_of_the_same_names_do_not_get_in(elsewhere, tmp_path):
    for name in ("libdw.so.1", "libelf.so.1", "libunwind.so.8", "libz.so.1"):
        (elsewhere.folder / name).write_text("not a library, and on LD_LIBRARY_PATH")
    elsewhere.assert_records(unpack("tarball", HERE, tmp_path / "opt") / "bin")


@by_architecture
def test_it_works_in_a_root_that_has_only_glibc_2_17(in_namespaces, tmp_path, arch):
    cache = Path(os.environ["CUTRACE_TEST_CACHE"])
    sysroot = cache / f"portable/sysroot-{arch}/{arch}-conda-linux-gnu/sysroot"
    root = tmp_path / "root"
    unpack("tarball", arch, root / "opt")
    shutil.copytree(sysroot / "lib64", root / "lib64", symlinks=True)
    (root / "lib").symlink_to("lib64")
    (root / "proc").mkdir()
    copy_demo(BUILD / f"portable-{arch}", root / "job")
    if arch == HERE:
        inside = [*in_namespaces("--pid", "--fork", "--mount-proc"), f"--root={root}", "--wd=/job"]
        cli, job = [*inside, "/opt/bin/cutrace"], [*inside, "/opt/bin/cutrace", "run", "./demo"]
    else:  # a guest cannot exec another
        qemu = [f"qemu-{arch}", "-L", root]
        cli = [*qemu, root / "opt/bin/cutrace"]
        job = [*qemu, "-E", f"LD_PRELOAD={run(*cli, 'lib-path').stdout.strip()}", "./demo"]
    run(*job, status=1, cwd=root / "job", LD_LIBRARY_PATH=".", CUTRACE_DIR="/traces", **DEVICE)
    assert_is_the_demos_report(run(*cli, "report", "--json", "/traces").stdout)
    assert_is_the_demos_report(cutrace("report", "--json", root / "traces").stdout)


@by_kind
@by_architecture
def test_nothing_needs_more_than_glibc_2_17(tmp_path, kind, arch):
    found = binaries(unpack(kind, arch, tmp_path / "all"))
    for name, path in found.items():
        needs = run("readelf", "--version-info", path).stdout.split("Version needs")[1]
        versions = re.findall(r"Name: (?!ELFUTILS)(\S+)", needs)
        assert max(tuple(map(int, v.removeprefix("GLIBC_").split("."))) for v in versions) <= (
            2,
            17,
        )
        others = {needed for needed in dynamic(path, "NEEDED") if not GLIBC.fullmatch(needed)}
        ours = {"cutrace": {"libdw.so.1", "libelf.so.1"}, "libdw.so.1": {"libelf.so.1"}}
        assert others == ours.get(name, set()), name
        unversioned = re.findall(r"GLOBAL +DEFAULT +UND ([^@\s]+)$", symbols(path), re.MULTILINE)
        assert not unversioned, name


@by_architecture
def test_the_recorder_lets_musl_programs_start(tmp_path, arch):
    library = binaries(unpack("tarball", arch, tmp_path / "all"))["libcutrace.so"]
    assert_any_loader_takes(library)
    if arch == HERE:
        program = BUILD / "others/bystander-musl"
        assert run(program, status=7, LD_PRELOAD=library).said == run(program, status=7).said


def build_for_old_glibc(program, *arguments):
    compiler = ROOT / "tests/packaging/old-glibc-cc"
    libraries = "-Wl,--no-as-needed", "-lpthread", "-ldl", "-lrt"  # else this machine's are found
    run(compiler, "-D_GNU_SOURCE", "-o", program, *arguments, *libraries)
    return program


def test_a_source_build_lets_programs_of_glibc_2_17_run(tmp_path):
    source = ROOT / "tests/programs/others/bystander.c"
    program = build_for_old_glibc(tmp_path / "bystander", source)
    assert run(program, status=7, LD_PRELOAD=LIBRARY).said == run(program, status=7).said


def test_a_source_build_says_that_it_cannot_record_on_glibc_2_17(tmp_path):
    sim = BUILD / f"portable-{HERE}/sim"
    sources = f"-I{ROOT}/tests/sim", ROOT / "tests/demo.c", sim / "libcuda.so.1"
    demo = build_for_old_glibc(tmp_path / "demo", *sources)
    plain, traced = (
        run(demo, status=1, cwd=tmp_path, LD_PRELOAD=preload, LD_LIBRARY_PATH=sim, **DEVICE)
        for preload in ("", LIBRARY)
    )
    assert "cuMemAlloc failed" in plain.said and traced.said.startswith(plain.said)
    assert re.fullmatch(r"cutrace: nothing was recorded.*\n", traced.said[len(plain.said) :])


def symbols(path):
    return run("readelf", "--wide", "--dyn-syms", path).stdout


@by_architecture
def test_a_job_cannot_take_our_unwinder_for_its_own(tmp_path, arch):
    unwinder = binaries(unpack("tarball", arch, tmp_path / "all"))["libunwind.so.8"]
    assert dynamic(unwinder, "SONAME") == {"libcutrace-unwind.so"}
    assert "_Unwind_" not in symbols(unwinder)


def test_the_aarch64_binaries_load_with_64_kib_pages(tmp_path):
    for path in binaries(unpack("tarball", "aarch64", tmp_path / "all")).values():
        segments = run("readelf", "--wide", "--segments", path).stdout
        assert set(re.findall(r"^ +LOAD .* (\S+)$", segments, re.MULTILINE)) == {"0x10000"}


@by_kind
@by_architecture
def test_a_package_is_small_and_has_its_notices(tmp_path, kind, arch):
    assert package(kind, arch).stat().st_size < 3 * MIB
    folder = unpack(kind, arch, tmp_path / "all")
    notices = {path.stem: path.read_text() for path in folder.glob("**/licenses/**/*.txt")}
    assert set(notices) == CARRIED
    assert all("copyright" in text.lower() or "(C)" in text for text in notices.values())
    assert "GNU LESSER GENERAL PUBLIC LICENSE" in notices["elfutils"]
    assert list(folder.glob("**/licenses/**/LICENSE"))


@by_architecture
def test_the_wheels_record_lists_every_file(arch):
    with zipfile.ZipFile(package("wheel", arch)) as wheel:
        record = f"cutrace-{VERSION}.dist-info/RECORD"
        rows = {name: rest for name, *rest in csv.reader(wheel.read(record).decode().splitlines())}
        assert sorted(rows) == sorted(wheel.namelist())
        for name in rows.keys() - {record}:
            digest, size = rows[name]
            content = wheel.read(name)
            assert base64.urlsafe_b64decode(digest[7:] + "=") == hashlib.sha256(content).digest()
            assert int(size) == len(content)


@by_architecture
def test_anyone_may_use_a_tarball_that_root_unpacks(arch):
    with tarfile.open(package("tarball", arch)) as archive:
        assert {(member.uid, member.mode) for member in archive} == {(0, 0o755), (0, 0o644)}
