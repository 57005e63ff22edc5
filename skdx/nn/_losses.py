"""Cross-entropy, and Wu and Sun's two additional loss terms."""

from typing import Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn import functional as F

Contrast = Literal["same_output", "own_output"]


def compound_classes(indicator: ArrayLike) -> np.ndarray:
    """The distinct rows of an indicator that hold two faults or more.

    >>> compound_classes([[1, 1, 0], [0, 1, 0], [1, 1, 0], [0, 1, 1]])
    array([[0, 1, 1],
           [1, 1, 0]])
    """
    rows = np.unique(np.asarray(indicator), axis=0)
    return rows[rows.sum(axis=1) > 1]


def compute_cross_entropy(logits: Tensor, y: Tensor) -> Tensor:
    """Binary cross-entropy for an indicator, softmax cross-entropy for class indices."""
    loss = F.binary_cross_entropy_with_logits if y.ndim == 2 else F.cross_entropy
    return loss(logits, y)


def compute_attention_entropy(weights: Tensor) -> Tensor:
    """The entropies of ``(batch, attentions, steps)``: summed over attentions, mean over rows."""
    return (weights * (weights + 1e-8).log()).sum() / -len(weights)


class ClassLoss(nn.Module):
    """Cross-entropy of a network's ``"logits"``, plus its ``"penalty"`` if it gives one."""

    def forward(self, layers: dict[str, Tensor], y: Tensor) -> Tensor:
        loss = compute_cross_entropy(layers["logits"], y)
        return loss + layers["penalty"] if "penalty" in layers else loss


class HybridLoss(ClassLoss):
    """Cross-entropy + `alpha` · contrast + `beta` · (the entropy of each attention).

    The contrast sums ``max(0, margin - gap)`` over the pairs of compound classes in a batch. The
    discriminative outputs ``c_A`` of class A against B are the faults that A has and B lacks.
    ``m(A, c)`` is the mean logit of A's rows at outputs c.

    - ``"own_output"``: the gap is ``|m(A, c_A) - m(B, c_B)|``. A pair where one class contains
      the other has no such gap and is left out.
    - ``"same_output"``: the gap is ``m(A, c_A) - m(B, c_A)``, and likewise at ``c_B``; the pair
      counts the mean of the hinges that exist.

    Parameters
    ----------
    compounds : array (n_compounds, n_faults)
        See `compound_classes`. With fewer than two, the contrast is zero.
    """

    compounds: Tensor
    discriminative_mask: Tensor
    pair_weights: Tensor

    def __init__(
        self,
        compounds: np.ndarray,
        *,
        alpha: float = 0.15,
        beta: float = 0.02,
        margin: float = 0.6,
        contrast: Contrast = "same_output",
    ) -> None:
        super().__init__()
        self.alpha, self.beta, self.margin, self.contrast = alpha, beta, margin, contrast
        faults = torch.tensor(compounds, dtype=torch.float32)
        discriminative_mask = faults[:, None] * (1 - faults)
        has_gap = discriminative_mask.any(2).float()
        if contrast == "own_output":
            pair_weights = has_gap * has_gap.T / 2
        else:
            pair_weights = has_gap / (has_gap + has_gap.T).clamp(min=1)
        self.register_buffer("compounds", faults)
        self.register_buffer(
            "discriminative_mask",
            discriminative_mask / discriminative_mask.sum(2, keepdim=True).clamp(min=1),
        )
        self.register_buffer("pair_weights", pair_weights)

    def forward(self, layers: dict[str, Tensor], y: Tensor) -> Tensor:
        loss = super().forward(layers, y)
        if self.alpha and len(self.compounds) > 1:
            loss = loss + self.alpha * self.compute_contrast(layers["logits"], y)
        if self.beta and "weights" in layers:
            loss = loss + self.beta * compute_attention_entropy(layers["weights"])
        return loss

    def compute_contrast(self, logits: Tensor, y: Tensor) -> Tensor:
        """Return the unweighted contrast term."""
        members = (self.compounds[:, None] == y).all(2).float()
        counts = members.sum(1, keepdim=True)
        means = (members / counts.clamp(min=1)) @ logits
        if self.contrast == "own_output":
            own = (self.discriminative_mask * means[:, None]).sum(2)
            gaps = (own - own.T).abs()
        else:
            gaps = (self.discriminative_mask * (means[:, None] - means)).sum(2)
        in_batch = (counts * counts.T).clamp(max=1)
        return ((self.margin - gaps).relu() * (self.pair_weights * in_batch)).sum()
