"""The workloads of GpuAcc."""
