"""The workloads of the gpu schedule, in which a task is a work-item or a work-group."""
