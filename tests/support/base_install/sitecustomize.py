"""On PYTHONPATH, this hides the extras from an interpreter that has them."""

import sys
from importlib.machinery import PathFinder

EXTRAS = {"accelerate", "peft", "piper", "ray", "resemblyzer", "speechmos", "torch", "transformers"}


class WithoutExtras(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return None if name in EXTRAS else super().find_spec(name, path, target)


sys.meta_path[sys.meta_path.index(PathFinder)] = WithoutExtras
