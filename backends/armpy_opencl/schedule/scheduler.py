"""Chooses the kernel for each convolution and matrix product of a session."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import attrs

from armpy import Descriptor, Network, Tensor, TensorInfo
from armpy.network import Layer, Uses, rewrite
from armpy.optimizer.rounding_sensitivity import Decisions
from armpy_opencl.device.device import Device
from armpy_opencl.options import Settings
from armpy_opencl.schedule.choices import (
    WINOGRAD_SIZES,
    Choice,
    candidates,
    problem_key,
    split_product,
)
from armpy_opencl.schedule.products import lower_product
from armpy_opencl.schedule.winograd import channel_importance


@attrs.frozen(eq=False)
class Scheduler:
    """All that scheduling knows: the device, the options, and what one session has decided."""

    device: Device
    settings: Settings
    #: Tuned or forced choices by `problem_key`, which take the place of the defaults.
    choices: dict[str, Choice] = attrs.Factory(dict)
    #: The Winograd size that each 3x3 convolution's weights were packed for, by their content.
    winograd_sizes: dict[bytes, int | None] = attrs.Factory(dict)
    #: The largest finite magnitude in each constant, by its content, for `store_as_half`.
    magnitudes: dict[bytes, float] = attrs.Factory(dict)

    def with_choices(self, choices: Mapping[str, Choice]) -> Scheduler:
        """A scheduler that follows `choices` alone. Using it leaves this one as it is."""
        return type(self)(self.device, self.settings, dict(choices))

    def candidates(self, descriptor: Descriptor, inputs: Sequence[TensorInfo]) -> list[Choice]:
        """Every choice that suits the product and the device, with the default first."""
        return candidates(descriptor, inputs, self.device, self.settings.winograd)

    def schedule_network(self, network: Network) -> None:
        """Replace each product by the layers that pack its weights and run its kernel."""
        deciding = Decisions.of(network).products

        def schedule(layer: Layer, uses: Uses) -> Sequence[Tensor] | None:
            return self.schedule_product(layer.descriptor, layer.inputs, layer in deciding)

        rewrite(network, schedule)

    def schedule_product(
        self, descriptor: Descriptor, inputs: Sequence[Tensor], decides: bool = False
    ) -> Sequence[Tensor] | None:
        """Add the layers that run one product. Gives None for a layer of another kind.

        A result that `decides`, by being compared or rounded, is never computed in Winograd's form.
        """
        if split_product(descriptor) is None:
            return None
        x, weights = inputs[:2]
        choice = self._choose(descriptor, x, weights)
        if choice.algorithm in WINOGRAD_SIZES and (
            decides or weights.constant is None or channel_importance(weights) is None
        ):
            offered = self.candidates(descriptor, [x.info, weights.info])
            choice = next(each for each in offered if each.algorithm not in WINOGRAD_SIZES)
        return lower_product(descriptor, inputs, choice, self.device)

    def _choose(self, descriptor: Descriptor, x: Tensor, weights: Tensor) -> Choice:
        """The tuned choice if this device offers it, or else the default."""
        infos = [x.info, weights.info]
        offered = self.candidates(descriptor, infos)
        if (tuned := self.choices.get(problem_key(descriptor, infos))) in offered:
            return offered[offered.index(tuned)]
        by_size = {WINOGRAD_SIZES.get(each.algorithm): each for each in reversed(offered)}
        if len(by_size) == 1 or weights.constant is None:
            return offered[0]
        # Later plans follow the first, because another form would copy the weights again.
        size = WINOGRAD_SIZES.get(offered[0].algorithm)
        return by_size[self.winograd_sizes.setdefault(weights.constant.key, size)]
