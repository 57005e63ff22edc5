"""Write this fixture. It was run once, with commit 8711d2b on PYTHONPATH; do not regenerate it.

The store has one study of simulated signals, whose winner is version 1 of "pump". Version 2 is
that Pipeline with another seed, registered with log_model and promoted. The databases are kept as
SQL dumps, with the store's path replaced by /original/mlruns. The feature cache, the lock files
and each model's bundled wheel are omitted.
"""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

FIXTURE_DIRECTORY = Path(__file__).parent


def generate_fixture(directory):
    from sklearn.base import clone

    from skdx import config, registry, tuning

    store = registry.Store(directory / "mlruns")
    study = config.read_toml(FIXTURE_DIRECTORY / "study.toml", tuning.Study)
    result = tuning.tune(study, "pump", store=store, workers=1)
    train, validation = (result.data.take(rows) for rows in result.split[:2])
    second = clone(result.pipeline).set_params(clf__random_state=7).fit(train.X, train.y)
    registry.log_model(second, "pump", train=train, validation=validation, store=store)
    registry.promote("pump", 2, store=store)

    for name in ("mlflow", "optuna"):
        with closing(sqlite3.connect(store.folder / f"{name}.db")) as connection:
            dump = "\n".join(connection.iterdump()) + "\n"
        (FIXTURE_DIRECTORY / f"{name}.sql").write_text(dump.replace(str(directory), "/original"))
    ignore = shutil.ignore_patterns("wheels")
    shutil.copytree(store.folder / "artifacts", FIXTURE_DIRECTORY / "artifacts", ignore=ignore)

    # The versions share their input example, which is the first training window.
    replies = {
        version: registry.load_model(f"models:/pump/{version}", store=store)
        .diagnose(train.X.iloc[:1])
        .filter(like="p_")
        .iloc[0]
        .to_dict()
        for version in (1, 2)
    }
    (FIXTURE_DIRECTORY / "expected.json").write_text(json.dumps(replies, indent=1) + "\n")


if __name__ == "__main__":
    from contextlib import chdir

    with tempfile.TemporaryDirectory() as temporary, chdir(temporary):
        generate_fixture(Path(temporary).resolve())
