"""Has a system make each of its clips once: in this process, in workers, or on a service."""
