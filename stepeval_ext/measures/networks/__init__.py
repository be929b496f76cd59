"""Neural networks that measures run. These modules import torch, so import them only when used.

The names of a network's parts are those in its published weights.
"""
