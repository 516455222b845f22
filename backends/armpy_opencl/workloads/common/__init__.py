"""What both schedules share: each kernel's buffers, parameters and scalars."""
