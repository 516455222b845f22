"""The plain forms of the layers that a Tensor's own methods build.

Only their fields and shapes are here. `armpy.layers` registers the expansions of their other forms.
"""
