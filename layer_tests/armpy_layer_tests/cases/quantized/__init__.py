"""The cases of Quantize and Dequantize, and of what quantisation changes in other layers."""
