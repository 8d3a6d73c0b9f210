"""The `hf-dsre` command. It sits outside `hf_dsre` so that help and usage errors do not wait for transformers."""

__version__ = "0.1.0"
