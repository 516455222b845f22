"""Quantize and Dequantize, and the integer arithmetic of every other quantised layer.

That arithmetic gives the same bits on every device. These modules use a few words in a set way:

- A *stored* value is the integer that a tensor holds. Its *real* value is
  `(stored - zero_point) * scale`.
- *Steps* are `stored - zero_point`: a real value, counted in units of the scale.
- A *narrow* tensor is quantised, has at most 16 bits, and has one scale for all its elements.
- A *multiplier* and an *exponent* stand for a real factor, `multiplier * 2 ** (exponent - 31)`.
- *Places* are binary places: the bits after the point, or the length of a shift.
- A *coarse* result copies a LiteRT kernel that may be a step or more off the real result.

`scales`, `fixed_point`, `lookup_tables` and the two `*_functions` modules are the tools. The other
modules are named after the layers that they serve.
"""
