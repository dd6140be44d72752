"""Real PyTorch runs on the simulated device, and its allocator agrees with the ledger."""

import sys
import textwrap

import pytest
from support.harness import ROOT, sample

PRELUDE = """
import torch
from support.sim_ledger import read_ledger

MIB = 1 << 20
CUBLAS_HANDLE, CUDNN_HANDLE = 8 * MIB, 4 * MIB

def take(mebibytes):
    return torch.empty(mebibytes * MIB, dtype=torch.uint8, device="cuda")

def fits(mebibytes):
    try:
        take(mebibytes)
    except torch.OutOfMemoryError:
        return False
    return True
"""


@pytest.fixture
def run_torch(torch_job):
    def run(program, **settings):
        defaults = {"CUSIM_CAPACITY": "1G", "CUSIM_CONTEXT": "100M", "USE_PYTORCH_KERNEL_CACHE": 0}
        command = (sys.executable, "-c", PRELUDE + textwrap.dedent(program))
        torch_job.run(*command, traced=False, PYTHONPATH=ROOT / "tests", **defaults | settings)

    return run


@pytest.mark.parametrize(
    ("allocator", "column"),
    [
        ("", "direct"),
        ("expandable_segments:True", "vmm"),
        ("backend:cudaMallocAsync", "pool_reserved"),
    ],
)
def test_trains_and_runs_out_of_memory(run_torch, allocator, column):
    program = f"""
        layer = torch.nn.TransformerEncoderLayer(256, 4, device="cuda", dtype=torch.bfloat16)
        optimizer = torch.optim.AdamW(layer.parameters())
        for _ in range(2):
            layer(torch.randn(128, 8, 256, device="cuda", dtype=torch.bfloat16)).sum().backward()
            optimizer.step()
            optimizer.zero_grad()
        assert fits(512) and not fits(1024)

        held = read_ledger()
        held.direct -= 2 * (CUBLAS_HANDLE + CUDNN_HANDLE)  # this thread's and autograd's
        assert held.{column} == torch.cuda.memory_reserved() > 0
    """
    run_torch(program, PYTORCH_CUDA_ALLOC_CONF=allocator)


def test_memory_fraction_and_late_events(run_torch):
    program = """
        torch.cuda.set_per_process_memory_fraction(0.5)
        assert fits(512) and not fits(514)
        torch.cuda.empty_cache()

        block = take(20)
        address = block.data_ptr()
        block.record_stream(torch.cuda.Stream())
        del block
        during, after = take(20), take(20)
        assert during.data_ptr() != address and after.data_ptr() == address
    """
    run_torch(program, CUSIM_EVENT_DELAY="1")


def test_graphs_compiled_kernels_and_small_copies(run_torch):
    program = """
        assert torch.tensor([1, 2, 3]).pin_memory().cuda().tolist() == [1, 2, 3]

        matrix = torch.randn(512, 512, device="cuda")
        matrix.erfinv()  # compiled at run time, by NVRTC
        matrix @ matrix
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            product = matrix @ matrix
        graph.replay()
        assert any(s["segment_pool_id"] != (0, 0) for s in torch.cuda.memory_snapshot())
    """
    run_torch(program)


def test_a_graph_of_the_async_backend_replays_twice(run_torch):
    program = """
        vector = torch.ones(MIB, device="cuda")
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            doubled = vector * 2
        graph.replay()
        graph.replay()
        assert read_ledger().graph_used == 4 * MIB
    """
    run_torch(program, PYTORCH_CUDA_ALLOC_CONF="backend:cudaMallocAsync")


def test_a_convolution_falls_back_to_a_smaller_workspace(run_torch):
    program = """
        model = torch.nn.Sequential(torch.nn.Conv2d(16, 16, 1), torch.nn.BatchNorm2d(16)).cuda()
        model(torch.randn(2, 16, 32, 32, device="cuda")).sum().backward()
        assert torch.cuda.memory_stats()["num_ooms"] == 0

        # Input and output take 200 MiB each. The first engine asks for 800, the second for 200.
        model[0](torch.randn(50, 16, 256, 256, device="cuda"))
        assert torch.cuda.memory_stats()["num_ooms"] == 1
    """
    run_torch(program)


def test_a_full_card_fails_a_first_launch_and_a_cublas_handle(run_torch):
    program = """
        def error_of(action):
            try:
                action()
            except RuntimeError as error:
                return str(error)

        matrix = torch.ones(8, 8, device="cuda")
        ballast = take(torch.cuda.mem_get_info()[0] // MIB)
        assert error_of(lambda: matrix.fill_(2)) is None
        assert error_of(matrix.sin_).startswith("CUDA error: out of memory")
        assert "CUBLAS_STATUS_ALLOC_FAILED" in error_of(lambda: matrix @ matrix)
        del ballast
        torch.cuda.empty_cache()
        assert error_of(matrix.sin_) is None
    """
    run_torch(program)


def test_attention_goes_to_cudnn(run_torch):
    program = """
        assert torch.cuda.get_device_capability() == (9, 0)
        query = torch.randn(2, 8, 4096, 64, device="cuda", dtype=torch.bfloat16).requires_grad_()
        attention = torch.nn.functional.scaled_dot_product_attention
        output = attention(query, query, query, is_causal=True)
        assert "Cudnn" in output.grad_fn.name()
        output.sum().backward()
        scores = 2 * 8 * 4096 * 4096 * 2
        assert torch.cuda.max_memory_allocated() < scores / 4
    """
    run_torch(program)


@pytest.mark.parametrize("mode", sample(["default"], ["default", "reduce-overhead"]))
def test_inductor_loads_and_launches_its_kernels(run_torch, tmp_path, mode):
    program = f"""
        compiled = torch.compile(lambda x: x.sin() + 1, mode="{mode}")
        vector = torch.empty(MIB, device="cuda")
        before = read_ledger().modules
        for _ in range(3):
            assert compiled(vector).shape == vector.shape
        assert torch._dynamo.utils.counters["stats"]["unique_graphs"] == 1
        assert read_ledger().modules >= before + 4 * MIB  # a module and its kernel
    """
    caches = {"TORCHINDUCTOR_CACHE_DIR": tmp_path / "inductor", "TRITON_HOME": tmp_path}
    run_torch(program, TORCHINDUCTOR_COMPILE_THREADS=1, **caches)
    assert list((tmp_path / "inductor").rglob("*.cubin"))
