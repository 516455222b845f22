"""Turns convolutions and matrix products into layers that pack weights and a tiled kernel."""

from armpy_opencl.schedule.choices import split_product
from armpy_opencl.schedule.products import schedule_network, schedule_product

__all__ = ["schedule_network", "schedule_product", "split_product"]
