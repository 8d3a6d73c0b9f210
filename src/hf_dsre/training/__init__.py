"""One Accelerate loop for all models, and the recipes that configure it."""

from .run import train

__all__ = ["train"]
