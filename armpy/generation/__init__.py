"""Generates tokens with a language model, whose cache stays on the device."""

from armpy.generation.decoder import Decoder

__all__ = ["Decoder"]
