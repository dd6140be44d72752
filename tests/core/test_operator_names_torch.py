"""Operator symbols, against the names in the headers that PyTorch ships."""

import importlib.util
import re
import subprocess
from pathlib import Path

from support.harness import PROGRAMS

DECLARATION = re.compile(r'struct TORCH_API (\w+) \{.*?name = "aten::(\w+)"', re.DOTALL)


def test_overloads_go_and_names_stay_whole():
    headers = Path(importlib.util.find_spec("torch").origin).parent / "include/ATen/ops"
    names = dict(p for h in headers.glob("*_ops.h") for p in DECLARATION.findall(h.read_text()))
    output = subprocess.check_output(PROGRAMS / "operator_names", input="\n".join(names), text=True)
    shown = dict(zip(names, output.split(), strict=True))
    assert len(names) > 3000

    assert [symbol for symbol, name in names.items() if not shown[symbol].startswith(name)] == []
    # A few overloads cannot be told from a name: scatter.reduce and scatter_reduce, for one.
    still_long = [symbol for symbol, name in names.items() if shown[symbol] != name]
    assert len(still_long) < len(names) * 0.015, still_long
    common = ("add__Tensor", "sum_dim_IntList", "to_dtype_layout", "arange_start_step", "mm_out")
    assert [shown[symbol] for symbol in common] == ["add_", "sum", "to", "arange", "mm"]
