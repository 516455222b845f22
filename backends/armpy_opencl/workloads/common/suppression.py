"""What both schedules pass to their kernels of non-maximum suppression; see boxes.cl.mako."""

from __future__ import annotations

from typing import Any

from armpy.sizes import smallest
from armpy_opencl.execute.launch import Buffer
from armpy_opencl.workloads.base import KernelWorkload

_INPUTS = ("boxes", "scores", "overlap_threshold", "score_threshold", "sigma")
_OUTPUTS = ("kept_boxes", "kept_scores", "counts")


class SuppressionWorkload(KernelWorkload):
    skips_empty = True

    @property
    def lines(self) -> int:
        """One for each image and class."""
        return self.outputs[2].info.size

    @property
    def size(self) -> int:
        """The number of boxes in a line."""
        return self.inputs[1].info.shape[2]

    @property
    def most_kept(self) -> int:
        return smallest(self.descriptor.max_boxes, self.size)

    @property
    def is_soft(self) -> bool:
        return "sigma" in self.buffers

    @property
    def parameters(self) -> dict[str, Any]:
        layer = self.descriptor
        passes = ">=" if layer.keep_at_score_threshold else ">"
        return {
            "centered": layer.centered,
            "drops": ">=" if layer.drop_at_overlap_threshold else ">",
            "passes": passes if "score_threshold" in self.buffers else None,
            "soft": self.is_soft,
        }

    @property
    def buffers(self) -> dict[str, Buffer]:
        inputs = zip(_INPUTS, map(Buffer, self.inputs), strict=False)
        outputs = zip(_OUTPUTS, (Buffer(each, True) for each in self.outputs), strict=True)
        return dict([*inputs, *outputs])

    @property
    def scalars(self) -> dict[str, int]:
        classes = self.inputs[1].info.shape[1]
        return {"size": self.size, "classes": classes, "max_boxes": self.descriptor.max_boxes}
