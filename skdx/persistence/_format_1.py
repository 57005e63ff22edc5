"""Read format 1 as the records and guard state of format 2.

Format 1 is one skops archive, with each object's module path and whole ``__dict__``. Its schema is
rewritten before skops reads it, so none of those modules needs to exist.
"""

import io
import json
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from skdx.persistence._records import Record, format_reference
from skdx.persistence._state import LOCAL_PARAMETERS, State
from skdx.persistence._third_party import Trusted, load_objects
from skdx.persistence._types import TYPES

# The type id of a class in these modules is its name in format 1.
_MODULE_PREFIXES = (
    "skdx.baselines.",
    "skdx.classifiers.",
    "skdx.features.",
    "skdx.machine.",
    "skdx.preprocessing.",
    "sklearn.pipeline.",
    "sklearn.preprocessing.",
)
# The objects inside these types become dictionaries, which the type's migration converts.
_COMPOSITE_TYPES = ("ForestClassifier", "Machine", "OrderClassifier", "SVMClassifier")
_DROPPED_KEYS = LOCAL_PARAMETERS | {"_metadata_request", "_sklearn_version"}
_RENAMED_KEYS = {"_sklearn_output_config": "output_config", "sketch_in_": "reference_profile_"}
_RENAMED_GUARD_KEYS = {
    "flat_share": "max_constant_fraction",
    "clipped_share": "max_clipped_fraction",
    "shape": "reference_shape",
    "level": "reference_level",
    "rpm": "reference_rpm",
    "limits": "distance_limits",
    "noise_lines": "noise_prominence",
}


def read_records(directory: Path, trusted: Trusted) -> tuple[Any, list[Record]]:
    """Read ``pipeline.skops`` as a root and records, each of state version 1."""
    buffer = io.BytesIO()
    with ZipFile(directory / "pipeline.skops") as source, ZipFile(buffer, "w") as target:
        schema, type_ids = _flatten_schema(json.loads(source.read("schema.json")))
        for name in source.namelist():
            target.writestr(
                name, json.dumps(schema) if name == "schema.json" else source.read(name)
            )
    root, *states = load_objects(buffer.getvalue(), trusted)
    return root, [
        Record(type_id, 1, _migrate_common_keys(state))
        for type_id, state in zip(type_ids, states, strict=True)
    ]


def migrate_guard_state(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {_RENAMED_GUARD_KEYS.get(key, key): array for key, array in arrays.items()}


def _migrate_common_keys(state: State) -> State:
    return {_RENAMED_KEYS.get(k, k): value for k, value in state.items() if k not in _DROPPED_KEYS}


def _flatten_schema(schema: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Return a schema of the list ``[root, *states]``, and the type id of each state."""
    type_ids: list[str] = []
    state_nodes: list[Any] = []
    references: dict[int, str] = {}

    def rewrite_node(node: Any, is_in_composite: bool) -> Any:
        if isinstance(node, list):
            return [rewrite_node(item, is_in_composite) for item in node]
        if not isinstance(node, dict):
            return node
        if node.get("__loader__") in ("ObjectNode", "TreeNode"):
            name = node["__class__"]
            if is_in_composite:
                return rewrite_node(node["content"], True)
            if name in TYPES and f"{node['__module__']}.".startswith(_MODULE_PREFIXES):
                if node["__id__"] not in references:
                    state_nodes.append(rewrite_node(node["content"], name in _COMPOSITE_TYPES))
                    references[node["__id__"]] = format_reference(len(type_ids))
                    type_ids.append(name)
                return _make_node("JsonNode", "str", json.dumps(references[node["__id__"]]))
        return {key: rewrite_node(value, is_in_composite) for key, value in node.items()}

    root_node = rewrite_node(schema, False)
    header = {key: schema[key] for key in ("protocol", "_skops_version")}
    return _make_node("ListNode", "list", [root_node, *state_nodes]) | header, type_ids


def _make_node(loader: str, builtin_name: str, content: Any) -> dict[str, Any]:
    return {
        "__loader__": loader,
        "__module__": "builtins",
        "__class__": builtin_name,
        "content": content,
    }
