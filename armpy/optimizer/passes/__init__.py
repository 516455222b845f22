"""The rewrites of a network, one module each.

`order.py` lists them in the order in which they run. Fusion is the exception: `plan.py`
runs it afterwards, on each backend's part of the network.
"""
