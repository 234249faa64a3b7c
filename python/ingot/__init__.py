"""Trains and runs transformer language models on any GPU."""

from ingot import rows
from ingot._native import Error, Model, load, train

__all__ = ["Error", "Model", "load", "rows", "train"]
