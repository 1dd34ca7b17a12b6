"""Compare the .pyi files with the compiled modules, whose real names carry the variant."""

import sys

from mypy import stubtest

from fastgmm import _native

# The float64 kernel holds the algebra too.
compiled = {"algebra": _native.algebra, "kernel": _native.kernel32, "runtime": _native.runtime}
modules = {f"fastgmm._native.{name}": module for name, module in compiled.items()}
sys.modules.update(modules)
options = ["--mypy-config-file=pyproject.toml", "--allowlist=scripts/stub_allowlist.txt"]
sys.exit(stubtest.test_stubs(stubtest.parse_options([*options, *modules])))
