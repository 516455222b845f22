"""Generates tokens with a language model, whose cache stays on the device."""
