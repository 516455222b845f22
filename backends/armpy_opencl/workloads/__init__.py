"""GpuAcc's workloads, each of which describes the kernel launches that compute one layer.

cpu/table.py and gpu/table.py list each schedule's workloads, and common/ holds what they share.
"""
