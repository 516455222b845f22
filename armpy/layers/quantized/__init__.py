"""Quantize and Dequantize, and the integer arithmetic of every other quantised layer."""
