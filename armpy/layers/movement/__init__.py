"""Layers that rearrange elements: joining, slicing, padding, repeating, gathering, scattering."""
