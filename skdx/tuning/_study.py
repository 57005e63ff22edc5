"""The study of ``skdx tune``."""

from collections.abc import Mapping
from typing import Any

from skdx import experiments
from skdx.datasets import DataSpec
from skdx.experiments import Contender, SplitSpec


class Study(experiments.Study):
    """What `tune` does: a `skdx.comparison.Study`, with the keys of `tune` first.

    Parameters
    ----------
    data : DataSpec
        The recordings and their windows; by default the simulated gearbox.
    split : SplitSpec
    models : dict of Contender
        The models that compete. By default ``ceemdan_dual_attention``, ``forest``, ``cnn``,
        a compact ``emd_attention``, and ``order_aware`` where the data has speeds and a machine.
    trials : int, optional
        The total. By default every point of finite spaces, and otherwise one for each model and
        five more, but at least 8.
    seed : int
        Seeds the split, the augmentation, the sampler and the models.
    """

    def __init__(
        self,
        data: DataSpec | None = None,
        split: SplitSpec | None = None,
        models: Mapping[str, Contender] | None = None,
        trials: int | None = None,
        seed: int = 0,
        **keys: Any,
    ) -> None:
        keys |= {"data": data or DataSpec(), "split": split or SplitSpec(), "models": models or {}}
        super().__init__(trials=trials, seed=seed, **keys)
