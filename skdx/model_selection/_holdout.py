"""One split into training, validation and test rows that share no samples."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skdx.errors import InputError, format_truncated_list
from skdx.metrics import row_labels

# In a recording with fewer windows there is no gap; only overlapping windows are dropped.
_MIN_WINDOWS_FOR_GAP = 10
# Maximum rows dropped before validation rows; prevents overlap if step >= length / 8.
_MAX_GAP_ROWS = 7


class Split(NamedTuple):
    """The sorted row indices of each part, and a description of the split."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    note: str


def split_recordings(
    y: ArrayLike,
    groups: ArrayLike,
    meta: pd.DataFrame,
    *,
    length: int,
    validation_size: float = 0.1,
    test_size: float = 0.2,
    by_time: bool = False,
    random_state: int | None = 0,
) -> Split:
    """Split windows so that every class is in every part and no sample is in two.

    Each class gives whole groups to the test part, then to the validation part. A class with one
    group left gives whole recordings. With one recording left it gives that recording's end, and
    the window before the boundary is dropped.

    Parameters
    ----------
    y : labels (n_windows,) or indicator (n_windows, n_faults)
        Each combination of faults counts as a class.
    groups : array (n_windows,)
        Rows that belong on one side: usually the recording.
    meta : DataFrame
        Each window's ``recording`` and ``start`` (in samples).
    length : int
        Samples in a window.
    validation_size, test_size : float
        Fractions of each class. A part with a fraction of 0 is empty.
    by_time : bool
        Cut every recording in time: training first, then validation, then test.

    Examples
    --------
    >>> meta = pd.DataFrame({"recording": np.repeat(range(6), 2), "start": [0, 100] * 6})
    >>> split = split_recordings(["a"] * 6 + ["b"] * 6, meta.recording, meta, length=100)
    >>> len(split.train), len(split.validation), len(split.test), split.note
    (4, 4, 4, 'Split by recording.')
    """
    if min(validation_size, test_size) < 0 or not validation_size + test_size < 1:
        raise InputError(
            f"validation_size={validation_size} and test_size={test_size} must be at least 0 and "
            "sum to less than 1.",
            parameter="test_size",
        )
    if missing := {"recording", "start"} - set(meta):
        raise InputError(
            f"meta has no column {min(missing)!r}; pass the meta of the windows.", parameter="meta"
        )
    rows = build_row_table(y, groups=groups, recording=meta["recording"], start=meta["start"])
    # The channels of one file are simultaneous, and share its hash.
    rows["file"] = np.asarray(meta.get("hash", meta["recording"]))
    is_grouped = bool((rows.groupby("groups")["recording"].nunique() > 1).any())
    rng = np.random.default_rng(random_state)
    parts, fallbacks = {}, {}
    for part, fraction in ("test", test_size), ("validation", validation_size / (1 - test_size)):
        held_out, gaps, remaining = [rows.index[:0]], [], rows[: len(rows) if fraction else 0]
        for unit in () if by_time else ("groups", "file"):
            if len(remaining):
                held_out.append(_select_groups(remaining, unit, fraction, rng))
                remaining = remaining[~remaining["label"].isin(rows.loc[held_out[-1], "label"])]
                fallbacks[part, unit] = list(remaining["label"].unique())
        for label, members in remaining.groupby("label", sort=False):
            ends, gap = _select_recording_ends(members, fraction, length)
            if ends.empty:
                raise InputError(
                    f"Class {label!r} is too small to give a {part} part that shares no "
                    "samples with training; add recordings of it, or use shorter windows."
                )
            held_out.append(ends)
            gaps.append(gap)
        parts[part] = np.sort(np.concatenate(held_out))
        labels = rows["label"]
        # A recording may have several labels or groups, so any of its other rows may overlap.
        overlapping = _find_overlapping_rows(rows, parts[part], length)
        rows = rows.drop(np.concatenate([*held_out, *gaps, overlapping]))
        if len(missing_labels := labels[~labels.isin(rows["label"])]):
            raise InputError(
                f"Class {missing_labels.iloc[0]!r} has no training window that is disjoint from "
                f"the {part} part; add recordings of it, or use shorter windows."
            )
    note = _describe_split(fallbacks, is_grouped)
    note = "Split in time within each recording, with a gap." if by_time else note
    return Split(rows.index.to_numpy(), parts["validation"], parts["test"], note)


def inner_split(
    y: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    size: float = 0.15,
    random_state: int | None = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Return training and validation rows for early stopping, where windows' positions are unknown.

    A class gives whole groups if it has two or more. Otherwise, and without `groups`, it gives its
    last rows, taken to be in order of time, and up to seven rows before them are left out. Every
    class keeps a training row, so on tiny data the validation part may be empty.

    >>> train, validation = inner_split(["a"] * 10, size=0.2)
    >>> train.tolist(), validation.tolist()
    ([0, 1, 2, 3, 4, 5, 6], [8, 9])
    """
    if not 0 < size < 1:
        raise InputError(f"size must be between 0 and 1, not {size}.", parameter="size")
    rows = build_row_table(y, groups=np.zeros(np.shape(y)[0]) if groups is None else groups)
    held_out = [_select_groups(rows, "groups", size, np.random.default_rng(random_state))]
    dropped = []
    remaining = rows[~rows["label"].isin(rows.loc[held_out[0], "label"])]
    for _, members in remaining.groupby(["label", "groups"], sort=False):
        n_kept = max(1, len(members) - max(1, round(size * len(members))))
        gap = min((len(members) - n_kept + 1) // 2, _MAX_GAP_ROWS, n_kept - 1)
        held_out.append(members.index[n_kept:])
        dropped.append(members.index[n_kept - gap : n_kept])
    return rows.index.drop(np.concatenate(held_out + dropped)).to_numpy(), np.sort(
        np.concatenate(held_out)
    )


def split_by_mask(validation: ArrayLike, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return training and validation row indices, from a Boolean mask of the validation rows."""
    mask = np.asarray(validation)
    if mask.dtype != bool or mask.shape != (n_rows,) or mask.all():
        raise InputError(
            f"validation must be a boolean mask of the {n_rows} rows that leaves some to train on.",
            parameter="validation",
        )
    return np.flatnonzero(~mask), np.flatnonzero(mask)


def build_row_table(y: ArrayLike, **columns: Any) -> pd.DataFrame:
    """Return a validated table of each row's ``label`` and `columns`."""
    table = pd.DataFrame({"label": row_labels(y)})
    for name, values in columns.items():
        if np.shape(values) != (len(table),):
            given = "is missing" if values is None else f"has shape {np.shape(values)}"
            raise InputError(
                f"{name} {given}; give one value for each of the {len(table)} rows.", parameter=name
            )
        table[name] = np.asarray(values)
    if (empty := table.isna()).any(axis=None):
        name = empty.any().idxmax()
        raise InputError(f"{name} has no value.", row_index=empty[name].idxmax(), parameter=name)
    return table


def _select_groups(
    rows: pd.DataFrame, column: str, fraction: float, rng: np.random.Generator
) -> pd.Index:
    """Return the rows of `fraction` of each class's groups in `column`, never all of its groups."""
    labels, groups = pd.factorize(rows["label"])[0], pd.factorize(rows[column])[0]
    present = np.zeros((labels.max() + 1, groups.max() + 1), dtype=bool)
    present[labels, groups] = True
    counts = present.sum(axis=1)
    remaining_counts, selected = counts.copy(), np.zeros(present.shape[1], dtype=bool)
    for label in np.argsort(counts, kind="stable"):
        for group in rng.permutation(np.flatnonzero(present[label] & ~selected)):
            if counts[label] - remaining_counts[label] >= max(1, round(fraction * counts[label])):
                break
            if (remaining_counts[present[:, group]] > 1).all():
                selected[group] = True
                remaining_counts -= present[:, group]
    return rows.index[selected[groups]]


def _select_recording_ends(
    rows: pd.DataFrame, fraction: float, length: int
) -> tuple[pd.Index, pd.Index]:
    """Return the last `fraction` of each recording's windows, and the gap before them."""
    ends, gaps = rows.index[:0], rows.index[:0]
    for _, starts in rows.groupby("recording", sort=False)["start"]:
        first = starts.nlargest(max(1, round(fraction * len(starts)))).min()
        gap = length if len(starts) >= _MIN_WINDOWS_FOR_GAP else 0
        is_before_gap = starts + length + gap <= first
        if is_before_gap.any():
            ends = ends.append(starts.index[starts >= first])
            gaps = gaps.append(starts.index[~is_before_gap & (starts < first)])
    return ends, gaps


def _find_overlapping_rows(rows: pd.DataFrame, held_out: np.ndarray, length: int) -> np.ndarray:
    """Return the rows that start within `length` samples of a held-out row of their recording."""
    windows = pd.DataFrame({"code": pd.factorize(rows["recording"])[0], "start": rows["start"]})
    windows = windows.astype(int).sort_values("start")
    nearest = pd.merge_asof(
        windows,
        windows[windows.index.isin(held_out)].assign(overlaps=True),
        on="start",
        by="code",
        tolerance=int(length) - 1,
        direction="nearest",
    )
    return windows.index[nearest["overlaps"].notna()].to_numpy()


def _describe_split(fallbacks: dict[tuple[str, str], list[object]], is_grouped: bool) -> str:
    """`fallbacks` lists the classes that could not give a whole unit, by part and unit."""

    test_in_time = fallbacks.get(("test", "file"), [])
    one_group = [x for x in fallbacks.get(("test", "groups"), []) if x not in test_in_time]
    in_time = [x for x in fallbacks.get(("validation", "file"), []) if x not in test_in_time]
    unit = "group" if is_grouped else "recording"
    note = f"Split by {unit}."
    if test_in_time:
        note = (
            f"Split in time, with a gap, for {format_truncated_list(test_in_time)}: too few "
            "recordings to hold one out, so expect lower scores on new recordings. Other classes, "
            f"if any, are split by {unit}."
        )
    if one_group:
        note += (
            f" No group can be held out for {format_truncated_list(one_group)}: the test uses "
            "other recordings of a training group, so expect lower scores on new specimens."
        )
    if in_time:
        note += f" Validation takes the end of a recording for {format_truncated_list(in_time)}."
    return note
