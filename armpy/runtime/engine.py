"""The part of a session that holds weights and kernels."""

from __future__ import annotations

import threading
from collections.abc import Collection, Sequence
from typing import Any

from cachetools import LRUCache

from armpy.backend import IBackend
from armpy.backend.registry import choose_backends
from armpy.formats import Model
from armpy.formats.signatures import OutputsModel
from armpy.optimizer import Plan
from armpy.runtime.drivers import Resources
from armpy.runtime.program import Program

_KEPT_PROGRAMS = 32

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
        self._others: LRUCache[tuple[Model, tuple[str, ...]], Program] = LRUCache(_KEPT_PROGRAMS)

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

    def program_for(self, graph: Model, outputs: Collection[str]) -> Program:
        """The program for some outputs of the model, or of a signature's own graph."""
        main = self.open()
        names = tuple(name for name in graph.outputs if name in outputs)
        is_whole = len(names) == len(graph.outputs)
        if graph is self.model and is_whole:
            return main
        if (graph, names) not in self._others:
            model = graph if is_whole else OutputsModel(graph, names)
            self._others[graph, names] = Program(model, main.resources)
        return self._others[graph, names]
