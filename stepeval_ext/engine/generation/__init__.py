"""Has a system make its clips, once each: in this process, in workers, or on a service."""
