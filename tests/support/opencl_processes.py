"""Runs GpuAcc in a new process, for what a driver reads only once or may die of."""

import os
import subprocess
import sys

ADD_ONE = """
def add_one(size=2):
    network = armpy.Network()
    network.add_output('y', network.add_input('x', armpy.TensorInfo((size,))) + 1)
    print(armpy.load(network, 'GpuAcc', {'GpuAcc': {'target': 'portable'}}).run([1., 2.])['y'])
"""


def run_python(code, launcher=(), **environment):
    command = [*launcher, sys.executable, "-c", f"import os, armpy\n{code}"]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=120
    )
    return done.stdout + done.stderr
