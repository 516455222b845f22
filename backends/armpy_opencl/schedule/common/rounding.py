"""Rounds sizes to whole tiles and work-groups."""

from armpy.sizes import Size, per_request


def ceil_div(a: int, b: int) -> int:
    """Either may be a free size. `b` must be positive in every request."""
    # Plain division would guard each free divisor against 0, for every request to check.
    return _quotient_per_request(a, b) if type(b) is Size else (a + b - 1) // b


@per_request
def _quotient_per_request(a: int, b: int) -> int:
    return ceil_div(a, b)


def power_of_two_within(number: int) -> int:
    """The largest power of two that is at most `number`, and at least 1."""
    return 1 << max(number.bit_length() - 1, 0)
