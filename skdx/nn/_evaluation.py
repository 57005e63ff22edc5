"""Run a network on the segments that cover each row, and average its outputs."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from skdx.nn._batches import Segments

#: Maps a batch and the layers' outputs to the tensors ``(batch, size)`` that are averaged.
OutputSelector = Callable[[Tensor, dict[str, Tensor]], dict[str, Tensor]]


def compute_layers(module: nn.Module, x: Tensor) -> dict[str, Tensor]:
    """Return the layers' outputs by name. A module that returns one tensor returns its logits."""
    output = module(x)
    return {"logits": output} if isinstance(output, Tensor) else output


def select_logits(x: Tensor, layers: dict[str, Tensor]) -> dict[str, Tensor]:
    return {"logits": layers["logits"]}


@torch.no_grad()
def pool_outputs(
    module: nn.Module,
    segments: Segments,
    rows: np.ndarray,
    select: OutputSelector,
    max_count: int | None = None,
) -> dict[str, Tensor]:
    """Return the mean of the selected outputs over at most `max_count` segments of each row."""
    device = next(module.parameters()).device
    totals: dict[str, Tensor] = {}
    for x, indices in segments.tile_rows(rows, max_count):
        for name, values in select(x, compute_layers(module, x.to(device))).items():
            if name not in totals:
                totals[name] = torch.zeros(len(rows), values.shape[1], dtype=torch.float64)
            totals[name].index_add_(0, indices, values.cpu().double())
    counts = torch.from_numpy(segments.counts[rows].clip(max=max_count))
    return {name: (total / counts[:, None]).float() for name, total in totals.items()}
