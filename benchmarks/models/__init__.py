"""The built-in networks, torchvision's, and the user's own."""

from benchmarks.models.spec import BUILT_IN_MODELS, ModelSpec, build_model

__all__ = ["BUILT_IN_MODELS", "ModelSpec", "build_model"]
