import os
import shutil
import sys

import pytest

from armpy.backend import processor_share
from armpy_opencl.pocl.startup import thread_variables
from support.opencl_processes import ADD_ONE, run_python


def test_ctrl_c_while_pocl_links_spares_the_process(pocl, tmp_path):
    linker = tmp_path / "ld"
    linker.write_text(f"""#!{sys.executable} -S
import os, signal, sys
os.unlink(sys.argv[0])
signal.signal(signal.SIGINT, signal.SIG_DFL)
for process in os.getppid(), os.getpid():  # as a terminal does
    os.kill(process, signal.SIGINT)
os.execv({shutil.which("ld")!r}, sys.argv)
""")
    linker.chmod(0o755)
    code = f"""
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    add_one()
except KeyboardInterrupt:
    print('interrupted')
    add_one()
print(os.path.exists({str(linker)!r}))"""
    path = f"{tmp_path}:{os.environ['PATH']}"
    output = run_python(ADD_ONE + code, PATH=path, POCL_CACHE_DIR=str(tmp_path / "cache"))
    if output == "[2. 3.]\nTrue\n":
        pytest.skip("this PoCL does not take its linker from the PATH")
    assert output == "interrupted\n[2. 3.]\nFalse\n"


def test_threads_stay_on_the_allowed_processors(pocl):
    code = """
last = {max(os.sched_getaffinity(0))}
os.sched_setaffinity(0, last)
before = set(os.listdir('/proc/self/task'))
armpy.get_backend('GpuAcc')
print({os.sched_getaffinity(int(t)) == last for t in set(os.listdir('/proc/self/task')) - before})
"""
    assert run_python(code).strip() == "{True}"


@pytest.mark.parametrize(
    ("allowed", "limit", "threads"),
    [({0, 1, 2, 3}, None, None), ({0, 1, 2, 3}, 8, None), ({0, 1, 2, 3}, 3, "3"), ({1, 3}, 3, "2")],
)
def test_threads_are_pinned_only_in_a_process_that_has_the_whole_machine(
    monkeypatch, allowed, limit, threads
):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(os, "cpu_count", lambda: 4)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: allowed, raising=False)
    monkeypatch.setattr(processor_share, "_limit", limit)
    monkeypatch.setattr(processor_share, "_control_groups", list)
    limited = {"POCL_MAX_PTHREAD_COUNT": threads, "POCL_CPU_MAX_CU_COUNT": threads}
    assert thread_variables() == (limited if threads else {"POCL_AFFINITY": "1"})


def test_pocl_may_have_more_threads_than_there_are_processors(pocl):
    code, count = "print(armpy.get_backend('GpuAcc').device.compute_units)", os.cpu_count() + 1
    counts = dict.fromkeys(("POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT"), str(count))
    assert run_python(code, **counts) == f"{count}\n"


@pytest.mark.long
def test_kernels_have_room_however_low_the_stacks_limit_is(pocl):
    """These two layers run in bands, on 768 KiB of stack."""
    code = """
import numpy as np
from armpy.layers import Convolution2dDescriptor as Convolution
network = armpy.Network()
x = network.add_input('x', armpy.TensorInfo((1, 100, 200, 16)))
y = x.apply(Convolution(groups=16), np.ones((16, 3, 3, 1), 'float32'))
network.add_output('y', y.apply(Convolution(), np.ones((2, 1, 1, 16), 'float32')))
print(np.unique(armpy.load(network, 'GpuAcc').run(np.ones(x.shape, 'float32'))['y']))"""
    limited = ["sh", "-c", 'ulimit -s 512 && exec "$@"', "sh"]
    assert run_python(code, limited) == "[144.]\n"


def test_pocl_keeps_to_the_share_of_the_processor(pocl):
    code = """
from armpy.backend.processor_share import limit_processor_share
limit_processor_share(1)
print(armpy.get_backend('GpuAcc').device.compute_units, 'POCL_MAX_PTHREAD_COUNT' in os.environ)"""
    assert run_python(code) == "1 False\n"
