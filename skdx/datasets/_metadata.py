"""The ``label`` and ``group`` columns of a table of recordings."""

import difflib
import re
import unicodedata

import numpy as np
import pandas as pd

from skdx.datasets.files import fold_case
from skdx.errors import InputError, suggest
from skdx.labels import NORMAL, is_healthy, join_faults, split_label

# Present where another name of the healthy class was replaced by "normal".
ORIGINAL_LABEL = "original_label"
_TYPO_SIMILARITY = 0.82


def find_column(meta: pd.DataFrame, name: str, *, parameter: str) -> str:
    """Return the column of `meta` with this name, ignoring case if there is no exact match."""
    matches = [name] if name in meta else [c for c in meta if fold_case(c) == fold_case(name)]
    if not matches:
        reason = f"{parameter}: there is no column {name!r}. {suggest(name, meta)}"
        raise InputError(reason, parameter=parameter)
    return matches[0]


def assign_labels(meta: pd.DataFrame) -> pd.DataFrame:
    """Normalize ``label``. A compound keeps its order of faults if it is written canonically."""
    labels = meta.get("label", pd.Series(None, meta.index, object))
    texts = [None if pd.isna(label) else str(label).strip() or None for label in labels]
    faults: dict[str, tuple[str, ...]] = {}
    spellings: dict[tuple[str, ...], str] = {}
    for text, recording in zip(texts, meta.recording, strict=True):
        if text is not None and text not in faults:
            if re.search(r"[\x00-\x1f]", text):
                reason = (
                    f"The label {text!r} contains a line break or control character; remove it."
                )
                raise InputError(reason, file=recording, parameter="label")
            try:
                faults[text] = split_label(text)
            except InputError as error:
                raise error.replace(file=recording) from error
            if tuple(sorted(text.split("+"))) == faults[text]:
                spellings.setdefault(faults[text], text)
    normalized = {text: spellings.get(key) or join_faults(key) for text, key in faults.items()}
    meta = meta.assign(label=pd.array([normalized.get(text or "") for text in texts], "str"))
    synonyms = {text: text.lower() for text in faults if is_healthy(text)}
    if set(synonyms.values()) - {NORMAL}:
        meta[ORIGINAL_LABEL] = pd.Series(texts, dtype="str").map(normalized | synonyms)
    return meta


def match_label(meta: pd.DataFrame, label: object) -> np.ndarray:
    """Return a mask of the rows with `label`. A healthy name that is in use matches only itself."""
    if ORIGINAL_LABEL in meta and (text := str(label).strip().lower()) != NORMAL:
        matches = (meta[ORIGINAL_LABEL] == text).to_numpy()
        if matches.any():
            return matches
    equal = [
        name for name in meta.label.dropna().unique() if split_label(name) == split_label(label)
    ]
    return meta.label.isin(equal).to_numpy()


def assign_groups(meta: pd.DataFrame, column: str | None) -> pd.DataFrame:
    """Set ``group`` from `column`. Where that is None or empty, the group is the file."""
    files = meta.get("path", meta.recording).astype("str")
    values = meta[column].astype("str").str.removesuffix(".0") if column else files
    values = unify_spelling(values) if column else values
    return meta.assign(group=values.replace("", None).fillna(files))


def unify_spelling(names: pd.Series) -> pd.Series:
    """Give one spelling to names that differ only in case, blanks or a final period."""

    def get_key(name: str) -> str:
        return "".join(unicodedata.normalize("NFKC", name).casefold().split()).removesuffix(".")

    return names.groupby(names.map(get_key, na_action="ignore")).transform("first")


def check_label_spelling(meta: pd.DataFrame) -> None:
    """Raise on a probable typo, which would otherwise become a class of its own."""
    faults = meta.get(ORIGINAL_LABEL, meta.label).dropna().str.split("+").explode()
    counts = faults.value_counts()
    spellings: dict[str, str] = {}
    for fault in counts.index:
        # A sign or a point before a digit is significant.
        key = re.sub(r"[ _]|[.-](?!\d)", "", unicodedata.normalize("NFKC", fault))
        other = spellings.setdefault(key, fault)
        if other != fault and not (is_healthy(other) and is_healthy(fault)):
            recording = meta.recording[(faults == fault).idxmax()]
            reason = f"The label {other!r} is spelt {fault!r} on {recording}; use one spelling."
            raise InputError(reason, parameter="label")
    for fault in counts.index[counts == 1]:
        # Names such as ball_7 and ball_14, or pump_a and pump_b, differ on purpose.
        identifiers = _find_identifiers(fault)
        others = [n for n in counts.index[counts > 1] if _find_identifiers(n) == identifiers]
        similar = difflib.get_close_matches(fault, others, n=1, cutoff=_TYPO_SIMILARITY)
        if similar and not (is_healthy(fault) and is_healthy(similar[0])):
            recording = meta.recording[(faults == fault).idxmax()]
            raise InputError(
                f"The label {fault!r} is seen once, on {recording}. "
                f"Did you mean {similar[0]!r}? If not, make the two names less similar.",
                parameter="label",
            )


def _find_identifiers(name: str) -> list[str]:
    return re.findall(r"\d+|(?<=[\W_])[^\W_]{1,2}(?![^\W_])", name)
