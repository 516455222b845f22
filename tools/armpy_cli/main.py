"""The entry point. It imports nothing slow, so that Ctrl-C is quiet from the start."""

from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        from armpy_cli.application import dispatch

        dispatch(arguments)
    except KeyboardInterrupt:
        raise SystemExit(130) from None
