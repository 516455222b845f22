"""A fresh process's way to its first result: `first_result.py RUNTIME MODEL THREADS INPUTS`.

RUNTIME is armpy or onnxruntime, and INPUTS is JSON that gives each input's shape and type by name.
Prints the time of day at that result, and the peak resident kilobytes. Linux only.
"""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np

if __name__ == "__main__":
    runtime, model, threads, described = sys.argv[1:]
    inputs = {name: np.ones(shape, dtype) for name, (shape, dtype) in json.loads(described).items()}
    if runtime == "armpy":
        import armpy

        armpy.load(model, backends=["GpuAcc"]).run(inputs)
    else:  # not through peers.py, whose imports would count towards the memory
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(threads)
        onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"]).run(None, inputs)
    # Unlike getrusage's figure, this one does not inherit the parent's peak.
    print(time.time(), Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
