"""Loaders of public data sets, in their publishers' layouts."""

from skdx.datasets.public._bjtu_rao import load_bjtu_rao
from skdx.datasets.public._cwru import fetch_cwru
from skdx.datasets.public._phm09 import load_phm09

__all__ = ["fetch_cwru", "load_bjtu_rao", "load_phm09"]
