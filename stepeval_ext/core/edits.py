"""The names by which any suite says that a row is an edit of a given recording.

With them, listeners can rate the edit, and the report marks a clip that did not change.
"""

from stepeval_ext.core.outcomes import Metric

ORIGINAL = "original"
"""The key of the recording to be edited, in an item's `inputs`."""
INSTRUCTION = "instruction"
"""The key of what to do with it, in an item's `details`."""
UNCHANGED = Metric("unchanged", False, low=0, high=100, failure_value=100, margin=2)
"""100 if a clip sounds the same as its original. Without it, only a copy counts as unchanged."""
