"""make install, make uninstall and cutrace lib-path."""

import os
import re
import shutil

import pytest
from support.harness import BUILD, CLI, LIBRARY, ROOT, cutrace
from support.installed import DEVICE, PLAIN_PATH, assert_is_the_demos_report, files_under, make, run

INSTALLED = {
    "bin/cutrace",
    "include/cutrace.h",
    "lib/libcutrace.so",
    "lib/cutrace/libunwind.so.8",
    "share/bash-completion/completions/cutrace",
    *(f"share/cutrace/python/cutrace/{file.name}" for file in ROOT.glob("python/cutrace/*.py")),
    "share/cutrace/python/cutrace/py.typed",
    "share/licenses/cutrace/LICENSE",
    "share/man/man1/cutrace.1",
    "share/pkgconfig/cutrace.pc",
}

# The loader's cache and /usr/local are the namespace's own, and the system's stay as they are.
SYSTEM_WIDE = """
mkdir etc && cp -a /etc/ld.so.conf* /etc/alternatives etc && mount --bind etc /etc
mount -t tmpfs none /usr/local && mount -t tmpfs none /var/cache
make -s -C "$ROOT" BUILD="$BUILD" install > said
mount -t tmpfs none "$BUILD" && mount -t tmpfs none "$ROOT"
LD_LIBRARY_PATH=$PWD LD_PRELOAD=libcutrace.so ./demo || true
cutrace report --json > report
/sbin/ldconfig -p > cache-during
umount "$ROOT" "$BUILD"
make -s -C "$ROOT" BUILD="$BUILD" uninstall
/sbin/ldconfig -p > cache-after
find /usr/local ! -type d -o -name '*cutrace*' > left
"""


@pytest.fixture
def install(in_namespaces):
    """Installs as a user who may not rewrite the loader's cache."""
    read_only = 'mount --bind /etc /etc && mount -o remount,bind,ro /etc && exec "$@"'
    prefix = *in_namespaces("--mount"), "sh", "-c", read_only, "sh"
    return lambda *arguments, **options: make("install", *arguments, prefix=prefix, **options)


def test_the_bare_name_works_after_a_system_wide_install(elsewhere):
    folder, path = elsewhere.folder, f"/usr/local/bin:{PLAIN_PATH}"
    command = *elsewhere.namespaces, "bash", "-ec", SYSTEM_WIDE
    run(*command, cwd=folder, PATH=path, ROOT=ROOT, BUILD=BUILD, **DEVICE)
    assert (folder / "said").read_text() == "Installed cutrace in /usr/local.\n"
    assert_is_the_demos_report((folder / "report").read_text())
    assert re.findall(r"/usr/local/\S+", (folder / "cache-during").read_text()) == [
        "/usr/local/lib/libcutrace.so"
    ]
    assert "cutrace" not in (folder / "cache-after").read_text()
    assert (folder / "left").read_text() == ""


@pytest.mark.parametrize("typed", ["{home}/opt", "{home}/opt/", "~/opt", "{home}/my tools"])
def test_the_hints_work_for_a_prefix_that_the_loader_does_not_search(
    install, elsewhere, tmp_path, typed
):
    home = tmp_path / "home"
    prefix = home / typed.split("/")[1]
    said = install(f"PREFIX={typed.format(home=home)}", HOME=home).stdout
    assert files_under(prefix) == INSTALLED
    hints = "\n".join(re.findall(r"^ +(export .*)", said, re.MULTILINE))
    elsewhere.assert_records(prefix / "bin", f"PATH={PLAIN_PATH}\n{hints}\ncutrace run --")
    elsewhere.assert_records(prefix / "bin", f"{hints}\nLD_PRELOAD=libcutrace.so")


def test_an_installed_tree_explains_a_pytorch_job(install, elsewhere, tmp_path):
    install(f"PREFIX={tmp_path}/opt")
    elsewhere.assert_explains_pytorch(tmp_path / "opt/bin", tmp_path / "opt/share/cutrace/python")


def test_a_staged_install_names_no_folder_of_the_stage_and_uninstalls_cleanly(tmp_path):
    neighbour = tmp_path / "usr/lib/libother.so"
    neighbour.parent.mkdir(parents=True)
    neighbour.touch()
    assert make("install", f"DESTDIR={tmp_path}", "PREFIX=/usr").said == ""
    assert files_under(tmp_path / "usr") == INSTALLED | {"lib/libother.so"}
    assert not [f for f in INSTALLED if bytes(tmp_path) in (tmp_path / "usr" / f).read_bytes()]
    make("uninstall", f"DESTDIR={tmp_path}", "PREFIX=/usr")
    assert files_under(tmp_path) == {"usr/lib/libother.so"}
    assert not list(tmp_path.rglob("*cutrace*"))


def test_an_upgrade_leaves_a_running_jobs_library_alone(tmp_path):
    make("install", f"DESTDIR={tmp_path}")
    library = tmp_path / "usr/local/lib/libcutrace.so"
    with library.open("rb") as in_use:
        make("install", f"DESTDIR={tmp_path}")
        assert os.fstat(in_use.fileno()).st_ino != library.stat().st_ino


def test_a_prefix_that_cannot_be_written_is_named(install):
    said = install("PREFIX=/etc/cutrace", status=2).stderr
    assert "Cannot write to /etc/cutrace" in said and "PREFIX=~/.local" in said


def test_a_program_with_marks_builds_by_pkg_config(tmp_path):
    make("install", f"DESTDIR={tmp_path}", "PREFIX=/moved")
    (tmp_path / "marks.c").write_text(
        "#include <cutrace.h>\n#include <stdio.h>\n"
        "int main(void) { cutrace_step(); puts(CUTRACE_VERSION); }\n"
    )
    script = "cc marks.c $(pkg-config --cflags --libs cutrace) && ./a.out"
    settings = {"cwd": tmp_path, "PKG_CONFIG_PATH": tmp_path / "moved/share/pkgconfig"}
    version = run("pkg-config", "--modversion", "cutrace", **settings).stdout
    assert run("sh", "-c", script, **settings).stdout == version


def test_lib_path_follows_a_link_to_the_program(tmp_path):
    (tmp_path / "cutrace").symlink_to(CLI)
    assert run(tmp_path / "cutrace", "lib-path").stdout == f"{LIBRARY}\n"
    assert "takes no argument" in cutrace("lib-path", "extra", status=2).stderr


@pytest.mark.parametrize(
    ("name", "files", "cause"),
    [
        ("a b", [CLI, LIBRARY], "space"),
        ("a:b", [CLI, LIBRARY], "colon"),
        ("alone", [CLI], "cannot find libcutrace.so"),
    ],
)
def test_lib_path_prints_no_path_that_the_loader_would_ignore(tmp_path, name, files, cause):
    (tmp_path / name).mkdir()
    for file in files:
        shutil.copy(file, tmp_path / name)
    result = run(tmp_path / name / "cutrace", "lib-path", status=2)
    assert result.stdout == "" and cause in result.stderr
