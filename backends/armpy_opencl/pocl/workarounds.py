"""The list of PoCL's faults, and what armpy does about each."""

from __future__ import annotations

import contextlib
import shutil
from collections.abc import Sequence

from armpy.errors import BackendError
from armpy_opencl.compile.programs import Programs
from armpy_opencl.driver import cl, is_cpu
from armpy_opencl.pocl.processor import name_unknown_processor
from armpy_opencl.pocl.programs import PoclPrograms
from armpy_opencl.pocl.startup import starting_pocl
from armpy_opencl.workarounds import Workarounds


class PoclWorkarounds(Workarounds):
    @classmethod
    def apply_to(cls, device: cl.Device) -> bool:
        return device.platform.name == "Portable Computing Language"

    @classmethod
    def while_drivers_start(cls) -> contextlib.AbstractContextManager[None]:
        return starting_pocl()

    def prepare_device(self) -> None:
        if not is_cpu(self.device):
            return
        if not shutil.which("ld"):  # PoCL would abort the process
            raise BackendError("PoCL needs the linker `ld` on the PATH; install binutils")
        name_unknown_processor(self.device)

    def create_programs(self, context: cl.Context, options: Sequence[str]) -> Programs:
        return PoclPrograms(context, options)

    @property
    def buffer_flags(self) -> int:
        """Allocate at once. PoCL would allocate at the first use, and die if it could not."""
        return cl.mem_flags.ALLOC_HOST_PTR if is_cpu(self.device) else 0

    @property
    def compiles_for_host(self) -> bool:
        return is_cpu(self.device)
