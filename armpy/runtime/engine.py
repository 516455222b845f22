"""The part of a session that holds weights and kernels."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any

from armpy.backend import IBackend
from armpy.backend.registry import choose_backends
from armpy.formats import Model
from armpy.optimizer import Plan
from armpy.runtime.drivers import Resources
from armpy.runtime.program import Program

#: Each backend's options by its id, in order of preference.
BackendSettings = dict[str, dict[str, Any]]


class Engine:
    """A model, its backends and its plans: everything of a session but its state.

    A run leaves nothing here that changes a later run's result, so unpickled copies of one session
    can share an engine. Each holds `lock` while it uses the engine.
    """

    def __init__(
        self, model: Model, settings: BackendSettings, backends: Sequence[IBackend] = ()
    ) -> None:
        """Needs no device: without `backends`, they are made from `settings` on opening."""
        self.model, self.settings, self.backends = model, settings, list(backends)
        self.lock = threading.Lock()
        self._program: Program | None = None

    def open(self, plan: Plan | None = None) -> Program:
        """The model's program. The first call opens the backends, and plans if it can."""
        if self._program is None:
            self.backends = self.backends or choose_backends(list(self.settings), self.settings)
            program = Program(self.model, Resources(self.backends))
            if plan:
                program.adopt(plan)
            else:
                program.prepare()
            self._program = program
        return self._program
