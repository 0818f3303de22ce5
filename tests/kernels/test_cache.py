"""The kernel cache, tested in subprocesses that import a copy of the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pantk

COUNT_RUNS_SCRIPT = """
import numpy as np
from pantk.kernels.runs import find_runs
pixels = np.arange(129, dtype=np.uint8) // 8
print(len(find_runs(pixels, pixels)[1]))
"""


@pytest.fixture
def run_script(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(pantk.__file__).parent, tmp_path / "pantk", ignore=ignored)

    def run_script(script=COUNT_RUNS_SCRIPT, **environment):
        environment |= {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        process = subprocess.run(
            [sys.executable, "-B", "-c", script],
            env=os.environ | environment,
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert process.returncode == 0, process.stderr
        return process.stdout.strip(), "compiling" in process.stderr

    return run_script


def test_change_in_helper_module_triggers_recompilation(run_script, tmp_path):
    assert [run_script(), run_script()] == [("17", True), ("17", False)]
    simd_path = tmp_path / "pantk/kernels/simd.py"
    simd_path.write_text(simd_path.read_text().replace('icmp_unsigned("!="', 'icmp_unsigned("=="'))
    assert run_script() == ("113", True)


def test_corrupt_cache_triggers_recompilation(run_script, tmp_path):
    run_script()
    for pattern, corrupt in [
        ("*.nbc", lambda data: data[: len(data) // 2]),
        ("*.nbc", lambda data: data[:2000] + bytes(500) + data[2500:]),
    ]:
        (path,) = tmp_path.glob(f"cache/*/{pattern}")
        path.write_bytes(corrupt(path.read_bytes()))
        assert run_script() == ("17", True)
    assert run_script() == ("17", False)


def test_disabling_the_jit_applies_only_to_other_code(run_script):
    script = (
        "import numba, pantk; pq = pantk.evaluate([[1, 1, 1, 1]], [[1, 1, 1, 0]]).pq;"
        "print(pq, type(numba.njit(lambda: 0)).__name__)"
    )
    assert run_script(script, NUMBA_DISABLE_JIT="1")[0] == "0.75 function"


def test_code_stored_under_another_key_is_a_cache_miss(run_script, tmp_path):
    scripts = (
        COUNT_RUNS_SCRIPT,
        COUNT_RUNS_SCRIPT.replace("// 8", "// 8; pixels.flags.writeable = False"),
    )
    assert [run_script(script) for script in scripts] == [("17", True)] * 2
    first_path, second_path = tmp_path.glob("cache/*/*.nbc")
    first_content, second_content = first_path.read_bytes(), second_path.read_bytes()
    first_path.write_bytes(second_content)
    second_path.write_bytes(first_content)
    assert [run_script(script) for script in scripts] == [("17", True)] * 2
    assert run_script("".join(scripts)) == ("17\n17", False)


def test_numba_still_compiles_functions_without_a_module():
    import numba
    import sympy

    pantk.evaluate([[1, 1]], [[1, 1]])
    x = sympy.Symbol("x")
    assert numba.njit(sympy.lambdify(x, x**2 + 1))(3.0) == 10
