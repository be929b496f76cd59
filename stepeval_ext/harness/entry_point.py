"""For an lm-eval that finds the model by its entry point. That one still needs the patches."""

from stepeval_ext.harness import autoload
from stepeval_ext.harness.model import StepevalModel

__all__ = ["StepevalModel"]

autoload.install()
