"""The part of a session that holds weights and kernels."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any

from armpy.backend import IBackend
from armpy.backend.registry import choose_backends
from armpy.formats import Model
from armpy.optimizer import Plan
from armpy.runtime.plan_cache import KeyedPlan, PlanCache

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
        #: The plan for the model's declared shapes, if it has no free size and needs no values.
        self.declared: KeyedPlan | None = None
        self._plans: PlanCache | None = None

    def open(self, plan: Plan | None = None) -> PlanCache:
        """The plan cache. The first call opens the backends, and plans for the declared shapes."""
        if self._plans is None:
            self.backends = self.backends or choose_backends(list(self.settings), self.settings)
            plans = PlanCache(self.model, self.backends)
            self.declared = plans.adopt(plan) if plan else plans.for_declared_shapes()
            self._plans = plans
        return self._plans
