"""Fixes that changed what a trial computes, and the stored trials that each one outdates.

A trial's row holds the revision that trained it. One that no later fix touches stays valid.
"""

from dataclasses import dataclass

REVISION = 2


@dataclass(frozen=True)
class Traits:
    """What a task and mode have that a fix may touch."""

    scouts: bool = False
    clips_weights_not_held: bool = False
    convolutions: bool = False
    narrow_channels_last: bool = False
    norms_scored_apart: bool = False
    plateau_warmup: bool = False

    def outdated(self, revision: int | None, precision: str, *, on_gpu: bool) -> str | None:
        """Why a trial of that revision cannot stand beside new ones, if it cannot."""
        if (revision or 1) >= REVISION:
            return None
        fp16, fp32 = precision == "fp16", precision == "fp32"
        fixes = {
            "a scout now starts from the incumbent's loss scale": fp16 and self.scouts,
            "gradients are now all unscaled before clipping": (
                fp16 and self.clips_weights_not_held
            ),
            "fp32 convolutions no longer use TF32": fp32 and self.convolutions and on_gpu,
            "narrow 1x1 convolutions could get a wrong gradient": (
                self.narrow_channels_last and not on_gpu
            ),
            "batch norm is now measured at the weights that are scored": self.norms_scored_apart,
            "a plateau warm-up now ends by half the budget": self.plateau_warmup,
        }
        return "; ".join(fix for fix, applies in fixes.items() if applies) or None
