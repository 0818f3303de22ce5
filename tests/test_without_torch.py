import subprocess
import sys


def test_pantk_works_without_torch_and_names_the_extra():
    script = """
import sys
sys.modules["torch"] = None
import pantk
from pantk import *
assert evaluate([[1]], [[1]]).pq == 1
try:
    pantk.torch
except ImportError as error:
    print(error)
"""
    stdout = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert 'pip install "pantk[torch]"' in stdout
