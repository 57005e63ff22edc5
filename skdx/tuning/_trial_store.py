"""A study's trials in Optuna's database, which one process at a time may write."""

import hashlib
import threading
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import optuna
import sqlalchemy
from filelock import FileLock, Timeout
from optuna.distributions import BaseDistribution
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial, TrialState

from skdx import progress
from skdx.errors import InputError
from skdx.registry import Store, initialize_database
from skdx.tuning._space import Point
from skdx.tuning._trial import Outcome, compute_intermediate_values

_WAIT_MESSAGE = "Another process is running this study; waiting for it to finish."


class TrialStore:
    """The trials of one study.

    Each is stored with its parameters before it starts, and keeps its number when restarted.
    """

    def __init__(self, storage: RDBStorage, name: str) -> None:
        self.name = name
        self._storage = storage
        # joblib requests new trials from a thread of its own.
        self.lock = threading.RLock()
        self._study_id = self._get_or_create_study()
        self._trials = self._load_trials()
        if self._trials and all(trial.state == TrialState.FAIL for trial in self._trials):
            # There is no result to lose, and the cause may have been fixed since.
            storage.delete_study(self._study_id)
            self._study_id, self._trials = self._get_or_create_study(), []
        if self.get_attribute("id") is None:
            self.set_attribute("id", uuid.uuid4().hex)

    def list_trials(self, *states: TrialState, model: str | None = None) -> list[FrozenTrial]:
        """Return the trials in any of `states` and of `model`; by default all."""
        with self.lock:
            trials = [trial for trial in self._trials if not states or trial.state in states]
        return [trial for trial in trials if model in (None, trial.user_attrs["model"])]

    def add_trial(
        self, model: str, point: Point, distributions: Mapping[str, BaseDistribution]
    ) -> FrozenTrial:
        """Store a new running trial. Names get a prefix, since two models may share one."""
        trial = optuna.create_trial(
            state=TrialState.RUNNING,
            params={f"{model}.{name}": value for name, value in point.items()},
            distributions={f"{model}.{name}": value for name, value in distributions.items()},
            user_attrs={"model": model},
        )
        with self.lock:
            trial_id = self._storage.create_new_trial(self._study_id, trial)
            self._trials.append(_strip_model_prefix(self._storage.get_trial(trial_id)))
            return self._trials[-1]

    def set_state(
        self, number: int, state: TrialState, value: float | None = None, **attributes: Any
    ) -> FrozenTrial:
        """Update a trial. The state is written last, so a finished trial has all attributes."""
        with self.lock:
            trial_id = self._storage.get_trial_id_from_study_id_trial_number(self._study_id, number)
            for key, attribute in attributes.items():
                self._storage.set_trial_user_attr(trial_id, key, attribute)
            self._storage.set_trial_state_values(
                trial_id, state, None if value is None else [value]
            )
            self._trials[number] = _strip_model_prefix(self._storage.get_trial(trial_id))
            return self._trials[number]

    def finish_trial(self, outcome: Outcome) -> FrozenTrial:
        """Record how a trial ended."""
        attributes = {key: getattr(outcome, key) for key in ("error", "started", "seconds")}
        attributes |= outcome.attributes
        return self.set_state(outcome.number, outcome.state, outcome.value, **attributes)

    def requeue_running_trials(self) -> list[FrozenTrial]:
        """Put the running trials back in the queue, and return them."""
        with self.lock:
            # An interruption may have come between a commit and the update of this list.
            self._trials = self._load_trials()
            running = self.list_trials(TrialState.RUNNING)
            return [self.set_state(trial.number, TrialState.WAITING) for trial in running]

    def set_attribute(self, key: str, value: Any) -> None:
        self._storage.set_study_user_attr(self._study_id, key, value)

    def get_attribute(self, key: str) -> Any:
        return self._storage.get_study_user_attrs(self._study_id).get(key)

    def _load_trials(self) -> list[FrozenTrial]:
        return list(map(_strip_model_prefix, self._storage.get_all_trials(self._study_id)))

    def _get_or_create_study(self) -> int:
        try:
            return self._storage.get_study_id_from_name(self.name)
        except KeyError:
            return self._storage.create_new_study([optuna.study.StudyDirection.MAXIMIZE], self.name)


def _strip_model_prefix(trial: FrozenTrial) -> FrozenTrial:
    """Return a trial as its model's sampler and pruner need it."""
    start = len(trial.user_attrs["model"]) + 1
    view = optuna.create_trial(
        state=trial.state,
        value=trial.value,
        params={name[start:]: value for name, value in trial.params.items()},
        distributions={name[start:]: value for name, value in trial.distributions.items()},
        user_attrs=trial.user_attrs,
        intermediate_values=compute_intermediate_values(trial.user_attrs),
    )
    view.number = trial.number
    return view


def get_database_url(store: Store) -> sqlalchemy.URL:
    """Return the database of studies: ``SKDX_OPTUNA_URI``, or else a file in the store."""
    try:
        url = sqlalchemy.make_url(store.optuna_uri)
    except InputError:
        raise
    except sqlalchemy.exc.ArgumentError, ValueError:
        url = sqlalchemy.URL.create("unreadable")
    # An unescaped @ in a password would make the rest of it a host name, which errors print.
    if url.get_backend_name() not in ("sqlite", "postgresql") or "@" in (url.host or ""):
        raise InputError(
            "SKDX_OPTUNA_URI must be sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE, "
            "with any @ in the password written as %40."
        )
    return url.set(drivername="postgresql+psycopg") if url.drivername == "postgresql" else url


@contextmanager
def open_trial_store(url: sqlalchemy.URL, name: str) -> Iterator[TrialStore]:
    """Wait for exclusive access to a study. No trial is running on entry or after exit."""
    is_sqlite = url.get_backend_name() == "sqlite"
    hold_lock = _hold_file_lock if is_sqlite else _hold_advisory_lock
    uri = url.render_as_string(hide_password=False)
    initialize_database(uri, lambda template: RDBStorage(template).engine.dispose())
    with hold_lock(url, name, _WAIT_MESSAGE):
        with hold_lock(url, "tables", None):
            storage = RDBStorage(
                uri,
                {"connect_args": {"timeout": 60}} if is_sqlite else {"pool_pre_ping": True},
            )
        try:
            trials = TrialStore(storage, name)
            # This process holds the lock, so any running trial belongs to a dead process.
            trials.requeue_running_trials()
            try:
                yield trials
            finally:
                trials.requeue_running_trials()
        finally:
            storage.remove_session()
            storage.engine.dispose()


@contextmanager
def _hold_file_lock(url: sqlalchemy.URL, name: str, message: str | None) -> Iterator[None]:
    lock = FileLock(Path(str(url.database)).parent / ".locks" / f"{_hash_name(name):x}")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        if message:
            progress.log_message(message)
        lock.acquire(poll_interval=0.2)
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _hold_advisory_lock(url: sqlalchemy.URL, name: str, message: str | None) -> Iterator[None]:
    """PostgreSQL frees such a lock when its connection ends, however that happens."""
    try:
        engine = sqlalchemy.create_engine(
            url, poolclass=sqlalchemy.NullPool, isolation_level="AUTOCOMMIT"
        )
    except ImportError as error:
        raise InputError(f"{error}. Install it with: pip install -e '.[cluster]'") from error
    with engine.connect() as connection:
        key = sqlalchemy.cast(_hash_name(name), sqlalchemy.BigInteger)
        if not connection.scalar(sqlalchemy.func.pg_try_advisory_lock(key)):
            if message:
                progress.log_message(message)
            connection.execute(sqlalchemy.func.pg_advisory_lock(key))
        yield


def _hash_name(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:7])
