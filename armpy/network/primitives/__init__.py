"""The primitives: the layers that a Tensor's own methods and operators build.

Only their fields and their rules for shapes and types are here. Their expansions need other layers,
so `armpy.layers` registers those, and also exports these descriptors.
"""
