"""The sizes on which the host and kernels/cpu/steps.cl.mako agree."""

#: The slots of a step that come before its arguments, and which of them holds the runner.
HEADER_SLOTS, RUNNER_SLOT = 5, 4
#: The space of one counter, in int32s. It is two cache lines, which processors fetch together.
LINE_COUNTERS = 32
