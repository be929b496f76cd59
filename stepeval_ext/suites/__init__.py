"""A package for each benchmark. They import `common`, and never each other.

In each, `dataset.py` reads the items, `prompts.py` has what the judge is asked, `scoring.py` builds
the scorecard, and `settings.py` declares the suite's settings. `__init__.py` exports the three
functions that task YAMLs name. Users have copies of those files, so the names must not change.
"""
