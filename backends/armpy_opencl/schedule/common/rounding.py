"""Rounds sizes to whole tiles and work-groups."""


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def power_of_two_within(number: int) -> int:
    """The largest power of two that is at most `number`, and at least 1."""
    return 1 << max(number.bit_length() - 1, 0)
