"""Checks of an estimator's parameters and of an ``X`` that holds features.

Each estimator class declares ``parameter_constraints``, and inherits those of its base classes.
scikit-learn's equivalent is private and does not raise `InputError`.
"""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from skdx.errors import InputError


class Constraint(NamedTuple):
    """The valid values of a parameter. `description` completes "<name> must be ..."."""

    description: str
    is_satisfied: Callable[[Any], Any]

    def check(self, name: str, value: Any) -> None:
        if not self.is_satisfied(value):
            raise InputError(f"{name} must be {self.description}, not {value!r}.", parameter=name)

    def allow_none(self) -> Constraint:
        return Constraint(
            f"{self.description}, or None", lambda value: value is None or self.is_satisfied(value)
        )


def require_integer(minimum: int, maximum: float = math.inf) -> Constraint:
    bounds = f">= {minimum}" if maximum == math.inf else f"from {minimum} to {maximum}"
    return Constraint(
        f"an integer {bounds}",
        lambda value: isinstance(value, Integral) and minimum <= int(value) <= maximum,
    )


def require_number(description: str, is_in_range: Callable[[Any], bool]) -> Constraint:
    return Constraint(
        description,
        lambda value: isinstance(value, Real) and math.isfinite(value) and is_in_range(value),
    )


def require_option(*options: str) -> Constraint:
    return Constraint(
        " or ".join(map(repr, options)), lambda value: isinstance(value, str) and value in options
    )


BOOLEAN = Constraint("True or False", lambda value: isinstance(value, bool | np.bool_))
FINITE = require_number("a finite number", lambda value: True)
POSITIVE = require_number("a positive number", lambda value: value > 0)
NON_NEGATIVE = require_number("a number >= 0", lambda value: value >= 0)
FRACTION = require_number("a number >= 0 and < 1", lambda value: 0 <= value < 1)


def check_constraints(estimator: BaseEstimator) -> None:
    """Raise `InputError` for the first parameter that violates its class's constraint."""
    constraints: dict[str, Constraint] = {}
    for cls in reversed(type(estimator).__mro__):
        constraints |= vars(cls).get("parameter_constraints", {})
    for name, constraint in constraints.items():
        constraint.check(name, getattr(estimator, name))


def check_table(estimator: BaseEstimator, X: Any, *, reset: bool, **options: Any) -> np.ndarray:
    """Call scikit-learn's `validate_data`, returning float64 and raising `InputError`."""
    if isinstance(X, pd.DataFrame) and "signal" in X and X["signal"].dtype == object:
        raise InputError(
            f"{type(estimator).__name__} takes features, but X holds signals; "
            "put CEEMDANFeatures before it in a Pipeline.",
            parameter="X",
        )
    try:
        return validate_data(estimator, X, reset=reset, dtype=np.float64, **options)
    except ValueError as error:
        raise InputError(str(error), parameter="X") from error
