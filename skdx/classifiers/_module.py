"""A classifier around a user's torch module."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from skdx.classifiers._signal import SignalClassifier
from skdx.errors import InputError
from skdx.preprocessing.validation import Constraint


@dataclass(kw_only=True, repr=False, eq=False)
class ModuleClassifier(SignalClassifier):
    """Train, tune, save and serve your own torch module, with skdx's training loop.

    The other parameters are those of `SignalClassifier` and `NeuralClassifier`, except that
    `dropout` is unused. For a table of features, pass ``crop=None, invariant=False``.

    Parameters
    ----------
    module : class
        Called as ``module(n_channels, n_outputs, **module_params)``. The instance maps a float32
        tensor ``(batch, n_channels, n_times)`` to logits ``(batch, n_outputs)``. To save the model,
        define the class at the top of an importable module, and load with ``trusted=[module]``.
    module_params : dict, optional
        Further keywords of `module`. ``set_params(module__name=value)`` sets one, so that a search
        space can name it.
    """

    module: Callable[..., nn.Module] | None = None
    module_params: dict[str, Any] | None = None

    parameter_constraints: ClassVar = {
        "module": Constraint(
            "a torch module's class, not an instance",
            lambda value: callable(value) and not isinstance(value, nn.Module),
        ),
        "module_params": Constraint("a dict", lambda value: isinstance(value, dict)).allow_none(),
    }

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters; if `deep`, also each of `module_params` as ``module__name``."""
        nested = self.module_params if deep and isinstance(self.module_params, dict) else {}
        return super().get_params(deep) | {f"module__{k}": value for k, value in nested.items()}

    def set_params(self, **params: Any) -> ModuleClassifier:
        """Set parameters; ``module__name`` sets ``module_params["name"]``."""
        keys = [key for key in params if key.startswith("module__")]
        nested = {key.removeprefix("module__"): params.pop(key) for key in keys}
        super().set_params(**params)
        if nested:
            self.module_params = (self.module_params or {}) | nested
        return self

    def _module(self) -> nn.Module:
        assert self.module is not None
        module = self.module(self.n_channels_in_, len(self.classes_), **self.module_params or {})
        x = torch.zeros(2, self.n_channels_in_, self.segment_length_)
        with torch.no_grad():  # This call also initialises lazy layers.
            output = module.eval()(x)
        logits = output.get("logits") if isinstance(output, dict) else output
        expected_shape = (len(x), len(self.classes_))
        actual = tuple(logits.shape) if isinstance(logits, Tensor) else type(output).__name__
        if actual != expected_shape:
            raise InputError(
                f"module must map an input of shape {tuple(x.shape)} to logits of shape "
                f"{expected_shape}, but returned {actual}.",
                parameter="module",
            )
        return module.train()
