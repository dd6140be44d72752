"""The model's lines under torch.compile, against the comments in the program's own source."""

import sys

import pytest
from support.harness import LONG, sample
from support.workloads import SOURCES, lines_in, source_line, total

PROGRAM = "compiled_lines.py"
WIDTHS = [48, 80, 112]


def line_of(comment):
    return source_line(PROGRAM, f"# {comment}")


def caches(folder):
    return {
        "TORCHINDUCTOR_CACHE_DIR": folder / "inductor",
        "TRITON_HOME": folder,
        "TORCHINDUCTOR_COMPILE_THREADS": 1,
    }


def site_of(result, point, width):
    sites = result.device_at(result.point(point))["live_sites"]
    (site,) = [s for s in sites if "compiled code" in s["name"] and s["bytes"] == 64 * width * 4]
    return site


def forward_lines(result):
    return [site_of(result, "forward", width)["site_frame"]["line"] for width in WIDTHS]


OWN_LINES = [line_of(f"{width} wide") for width in WIDTHS]
QUICK = ["eager", "aot_eager"]


@pytest.fixture(scope="module", params=sample(QUICK, [*QUICK, "inductor"]))
def compiled(run, request, tmp_path_factory):
    options = caches(tmp_path_factory.mktemp("cache")) if request.param == "inductor" else {}
    result = run(PROGRAM, request.param, **options)
    result.backend = request.param
    return result


def test_each_block_has_the_line_that_made_it(compiled):
    assert forward_lines(compiled) == OWN_LINES


def test_the_traced_callers_are_in_the_stack(compiled):
    site = site_of(compiled, "forward", 48)
    assert lines_in(site, PROGRAM)[:2] == [line_of("48 wide"), line_of("calls the inner")]
    function = "Inner.forward" if sys.version_info >= (3, 11) else "forward"
    assert site["name"].startswith(
        f"{PROGRAM}:{OWN_LINES[0]} {function} -> compiled code -> aten::"
    )


def test_a_function_keeps_its_name_after_a_graph_break(compiled):
    assert site_of(compiled, "forward", 112)["site_frame"]["function"] == "forward"


def test_gradients_keep_their_node_and_the_line_of_backward(compiled):
    sites = compiled.device_at(compiled.point("backward"))["live_sites"]
    node = "MmBackward0" if compiled.backend == "eager" else "CompiledFunctionBackward"
    sites = [site for site in sites if node in site["name"]]
    assert total(sites) >= 4 * (32 * 48 + 48 * 80 + 80 * 112)
    assert {site["site_frame"]["line"] for site in sites} == {line_of("the backward pass")}


def test_functions_with_one_graph_never_get_each_others_lines(compiled):
    first, second = line_of("the first twin"), line_of("the second twin")
    assert site_of(compiled, "First", 144)["site_frame"]["line"] == first
    # Inductor's cache has only the first one's trace, so the second is known by its `def`.
    known = [second - 1, second] if compiled.backend == "inductor" else [second]
    assert site_of(compiled, "Second", 144)["site_frame"]["line"] in known


@pytest.mark.skipif(not LONG, reason="it runs Inductor four times")
def test_inductors_cache_gives_lines_only_to_the_code_that_it_traced(run, tmp_path):
    source = (SOURCES / PROGRAM).read_text()

    def run_as(name, text, attempt):
        (tmp_path / name).write_text(text)
        command = [sys.executable, tmp_path / name, "inductor", attempt]
        return run.command(*command, PYTHONPATH=SOURCES, **caches(tmp_path))

    assert forward_lines(run_as("model.py", source, "compiled")) == OWN_LINES
    assert forward_lines(run_as("model.py", source, "cached")) == OWN_LINES

    other = site_of(run_as("other.py", source, "copied"), "forward", 48)
    assert lines_in(other, "other.py") and not lines_in(other, "model.py")

    # The second line now has the number that the first had.
    edited = run_as("model.py", source.replace("ROWS = 64\n\n", "ROWS = 64\n"), "edited")
    assert line_of("48 wide") not in lines_in(site_of(edited, "forward", 48), "model.py")
