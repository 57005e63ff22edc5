"""Pagination of MLflow's searches."""

from collections.abc import Callable
from typing import Any

from mlflow.store.entities import PagedList


def search_all[T](search: Callable[..., PagedList[T]], *args: Any, **kwargs: Any) -> list[T]:
    """Return the results of every page of an ``MlflowClient.search_*`` method."""
    page = search(*args, **kwargs)
    results = list(page)
    while page.token:
        page = search(*args, **kwargs, page_token=page.token)
        results += page
    return results
