"""Variables that a cluster's or conda's shell sets for other ends do not upset a build."""

import stat

from support.harness import ROOT
from support.installed import files_under, make, run

PACKAGES = ROOT / "scripts/install-packages"


def test_a_compiler_may_have_several_words():
    assert run(PACKAGES, "build", CC="env cc -O1", INSTALL_PACKAGES="no").said == ""


def test_headers_are_sought_where_cflags_says(tmp_path):
    (tmp_path / "archive_entry.h").touch()
    flags = f"-nostdinc -I{tmp_path}"
    missing = run(PACKAGES, "build", CFLAGS=flags, INSTALL_PACKAGES="no", status=1).said.split()
    assert "libzstd-dev" in missing and "libarchive-dev" not in missing


def test_the_triplet_of_condas_compilers_is_no_build_folder():
    def cleaned(folder):
        return run("make", "-sn", "-C", ROOT, "clean", BUILD=folder).stdout.split()[-1]

    assert cleaned("x86_64-conda-linux-gnu") == "build"
    assert cleaned("elsewhere") == "elsewhere"


def test_an_install_ignores_other_tools_variables(tmp_path):
    make("install", f"DESTDIR={tmp_path}/plain")
    make("install", f"DESTDIR={tmp_path}/cluster", LIB="/opt/mpi/lib", LIBRARIES="-lmpi")
    assert files_under(tmp_path / "cluster") == files_under(tmp_path / "plain")


def test_an_install_is_for_everyone_whatever_the_umask(tmp_path):
    make("install", f"DESTDIR={tmp_path}", prefix=("sh", "-c", 'umask 077 && exec "$@"', "sh"))
    modes = {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")}
    assert modes == {0o644, 0o755}
