"""Runs programs/loader_host.c with and without the recorder."""

from support.harness import BUILD, LIBRARY, PROGRAMS
from support.sim_ledger import printed_ledgers, without_ledgers

ROUTES = BUILD / "routes"


def client(kind):
    return ROUTES / f"client-{kind}.so"


def run_as_untraced(job, *words, program=PROGRAMS / "loader_host", before=(), after=(), **settings):
    """Checks that the recorder changes no output. `before` and `after` are other preloads."""

    def run(*preloads):
        return job.run(
            program, *words, LD_PRELOAD=":".join(map(str, preloads)), timeout=60, **settings
        )

    plain, traced = run(*before, *after), run(*before, LIBRARY, *after)
    assert without_ledgers(traced.stdout) == without_ledgers(plain.stdout)
    assert traced.stderr == plain.stderr
    return traced.stdout


def assert_recorded(job, stdout, sizes):
    """Each of `sizes` is one live block, and the ledger's last line has no more."""
    _, (ledger,) = printed_ledgers(stdout)[-1]
    process = job.process()
    (device,) = process["devices"]
    assert process["exact"], process["notes"]
    assert device["live_bytes"] == ledger.allocated == sum(sizes)
    assert sum(site["blocks"] for site in device["live_sites"]) == len(sizes)
