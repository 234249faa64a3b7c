"""Trains and runs transformer language models on any GPU."""

from ingot import rows
from ingot._native import Embedder, Error, Model, convert, load, load_embedder, train

__all__ = ["Embedder", "Error", "Model", "convert", "load", "load_embedder", "rows", "train"]
