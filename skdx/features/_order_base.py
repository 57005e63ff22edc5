"""The input handling that the transformers in shaft orders share."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from skdx import dsp, orders
from skdx.errors import InputError
from skdx.machine import Machine
from skdx.windows import Windows, as_frame, check_input, check_windows


class OrderTransformer(TransformerMixin, BaseEstimator):
    """Base of transformers that need each row's sampling rate, speed and machine."""

    order_based = True
    #: Covers every constant that `transform` reads, including those of `skdx.orders`.
    algorithm_version: ClassVar = 1
    stored_attributes: ClassVar = {"algorithm_version_": "algorithm_version_"}

    def __init__(
        self, *, fs: float | None = None, rpm: float | None = None, machine: Machine | None = None
    ) -> None:
        self.fs = fs
        self.rpm = rpm
        self.machine = machine

    def _check_input(self, X: Any, *, reset: bool) -> tuple[Windows, list[Machine]]:
        if reset:
            self.algorithm_version_ = self.algorithm_version
        elif self.algorithm_version_ != self.algorithm_version:
            raise InputError(
                f"{type(self).__name__} was fitted with algorithm version "
                f"{self.algorithm_version_}, but this skdx has {self.algorithm_version}."
            )
        if isinstance(X, pd.DataFrame) and "signal" in X and any(map(np.ndim, X.get("rpm", ()))):
            X = self._resample_by_angle(X)
        windows = check_input(self, X, reset=reset, min_length=orders.MIN_SAMPLES)
        windows.require("fs", "rpm", "machine")
        machines = [machine for machine in windows.machines if machine]
        rows = zip(windows.lengths, machines, windows.fs, windows.rpm, strict=True)
        for row_index, row in enumerate(rows):
            try:
                orders.check_revolutions(*row, "The signal")
            except InputError as error:
                raise error.replace(row_index=row_index) from None
        return windows, machines

    def _resample_by_angle(self, X: pd.DataFrame) -> pd.DataFrame:
        """Bring each row whose ``rpm`` has one value per sample to its mean speed."""
        windows = check_windows(X.drop(columns="rpm"), fs=self.fs)
        windows.require("fs")
        signals, speeds = list(windows.signals), list(X["rpm"])
        for row_index, rpm in enumerate(speeds):
            if not np.ndim(rpm):
                continue
            try:
                signal, fs = signals[row_index], windows.fs[row_index]
                signals[row_index] = dsp.resample_to_constant_speed(signal, fs, rpm)
            except InputError as error:
                raise error.replace(row_index=row_index) from None
            speeds[row_index] = np.mean(rpm)
        return X.assign(signal=as_frame(signals)["signal"].to_numpy(), rpm=speeds)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags
