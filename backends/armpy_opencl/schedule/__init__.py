"""Rewrites a network into layers that are one kernel each.

`Scheduler` picks a `Choice` for each convolution and matrix product, and packs the weights to suit.
cpu/ and gpu/ hold each schedule's choices and packing, and common/ what the two share.
"""
