"""The workloads of the cpu schedule, in which a task is a long loop over whole vectors."""
