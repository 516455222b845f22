"""What the cpu and gpu schedules share."""
