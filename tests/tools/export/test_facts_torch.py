"""A real job's shapes, modules and holders: in exports, in PyTorch's viewer and in bundles."""

import pickle

import pytest
from support.facts_output import FACTS, findings, nameless, table
from support.harness import cutrace

HOLDER = "held by self.acme_outputs (list of 4), attribute of AcmeNet"


@pytest.fixture(scope="module")
def described(run):
    return run("described.py")


def kept_shapes(described):
    return {
        address: f"{dtype.removeprefix('torch.')}[{','.join(map(str, sizes))}]"
        for address, dtype, sizes in described.point("end")["kept"]
    }


def test_the_table_has_what_pytorch_says_of_each_kept_tensor(described):
    rows = table(described.job.out, "--to=oom")
    assert {
        int(row["address"]): [row[name] for name in FACTS]
        for row in rows
        if row["holder"] == HOLDER
    } == {
        address: [shape, "bfloat16", "acme_head", HOLDER]
        for address, shape in kept_shapes(described).items()
    }
    (failure,) = (row for row in rows if row["event"] == "oom")
    assert failure["shape"] == "float32[262144,262144]"


def test_pytorchs_flame_graph_shows_them(described):
    from torch.cuda import _memory_viz as viewer

    file = described.job.folder / "oom.pickle"
    cutrace("export", described.job.out, "-o", file, "--to=oom")
    rows = viewer.memory(pickle.loads(file.read_bytes()), format_flamegraph=str).splitlines()
    ends = [row.rpartition(" ")[0].split(";")[-3:] for row in rows if HOLDER in row]
    assert sorted(ends) == [
        [f"holder:0:{HOLDER}", "module:0:acme_head", f"shape:0:{shape}"]
        for shape in sorted(kept_shapes(described).values())
    ]


def test_a_bundle_has_the_same_findings(described):
    expected = findings(described.job.out)
    assert "layers.*.sides" in {row["module"] for row in expected["modules"]}
    assert len({row["kind"] for row in expected["kinds"]}) >= 5
    path = described.job.folder / "bundle.zip"
    cutrace("bundle", described.job.out, "-o", path)
    found = findings(path)
    assert nameless(found) == nameless(expected) and found["holders"] == expected["holders"]
    assert "ann@" in str(table(described.job.out)) and "ann@" not in str(table(path))
    cutrace("bundle", described.job.out, "-o", path, "--hash-names")
    assert nameless(findings(path)) == nameless(expected)
    assert "acme" not in str(table(path)).lower()
