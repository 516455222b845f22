"""Refuses flags that would be ignored, or that promise what the command does not do."""

from __future__ import annotations

from pathlib import Path

from armpy import InputError


def check_suffix(flag: str, path: Path, *suffixes: str) -> None:
    """Refuse a name that says another format than those written. One without a suffix says none."""
    if path.suffix.casefold() not in ("", *suffixes):
        raise InputError(
            f"{flag} writes a {' or '.join(suffixes)} file, which the name {path.name} does not say"
        )
