"""Save small models in the current format, with their outputs.

    python tests/registry/saved_models/generate.py [NAME ...]

Run it for a new format; the models of a released format are never regenerated. All data is
simulated and seeded. ``inputs.npz`` is shared by all formats, and is written only if it is missing.
"""

import json
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import RobustScaler

import skdx
from skdx import baselines, classifiers, features, preprocessing, recipes
from skdx.datasets import make_bearing, make_gearbox
from skdx.windows import as_frame

DIRECTORY = Path(__file__).parent
FS, WINDOW_LENGTH = 6400, 2048
LABELS = ["normal", "missing_tooth", "inner_race", "missing_tooth+inner_race"]
SMALL_PARAMS = {
    "max_epochs": 2,
    "min_batches": 12,
    "refit_epochs": 0,
    "n_trials": 3,
    "n_estimators": 8,
    "compact": True,
}


def make_training_data():
    recordings = make_gearbox(3, duration=1.3, load=0.75, labels=LABELS)
    return recordings.windows(WINDOW_LENGTH, WINDOW_LENGTH)


def write_inputs(path):
    """Write windows inside and outside the training distribution, quantised to 12 bits."""
    rng = np.random.default_rng(0)
    rows = []

    def add_rows(kind, X, transform=lambda signal, index: signal):
        for index, row in enumerate(X.itertuples()):
            rows.append((kind, transform(row.signal[0], index), row.fs, row.rpm, row.machine))

    def simulate(seed, length=WINDOW_LENGTH, labels=LABELS, fs=FS, **settings):
        recordings = make_gearbox(
            1, duration=1.01 * length / fs, labels=labels, fs=fs, random_state=seed, **settings
        )
        return recordings.windows(length, length).X

    def add_noise(signal, index):
        return signal + 0.1 * 1.45**index * signal.std() * rng.normal(size=len(signal))

    def add_spike(signal, index):
        return signal + 200 * signal.std() * (np.arange(len(signal)) == 700)

    training = make_training_data().X
    add_rows("training", training.iloc[1::12])
    add_rows("training_with_noise", training.iloc[2::4], add_noise)
    add_rows(
        "mixture",
        training.iloc[:24:4],
        lambda signal, index: 0.6 * signal + 0.5 * training.signal[12 + 4 * index][0],
    )
    add_rows("new_recording", simulate(1, rpm=1350, load=0.75))
    add_rows("lower_speed", simulate(2, rpm=1050))
    add_rows("higher_speed", simulate(3, rpm=1900, load=1.0))
    add_rows("new_fault", simulate(4, labels=["wear", "crack+inner_race"]))
    add_rows("gain", training.iloc[3::8], lambda x, index: x * (0.03, 0.3, 0.5, 2, 3, 30)[index])
    add_rows("spike", training.iloc[[0, 30]], add_spike)
    add_rows("long", simulate(5, 3 * WINDOW_LENGTH, LABELS[1:3]))
    add_rows("lower_sampling_rate", simulate(6, labels=LABELS[1:2], fs=4000))
    add_rows("higher_sampling_rate", simulate(7, 4096, LABELS[2:3], fs=12800))
    bearing = make_bearing(1, duration=0.33, fs=FS).windows(WINDOW_LENGTH, WINDOW_LENGTH)
    add_rows("other_machine", bearing.X)

    kinds, signals, fs, rpm, machines = zip(*rows, strict=True)
    scales = np.array([np.abs(signal).max() / 2047 for signal in signals])
    samples = [np.rint(signal / scale) for signal, scale in zip(signals, scales, strict=True)]
    np.savez_compressed(
        path,
        samples=np.concatenate(samples).astype(np.int16),
        lengths=[len(signal) for signal in signals],
        scales=scales,
        kinds=kinds,
        fs=fs,
        rpm=rpm,
        machines=[json.dumps(machine.to_dict()) for machine in machines],
    )


def read_inputs(n_channels=1):
    """Return the windows as ``X``, indexed by their kind."""
    with np.load(DIRECTORY / "inputs.npz") as arrays:
        samples = np.split(arrays["samples"], arrays["lengths"].cumsum()[:-1])
        signals = [(scale * x)[None] for scale, x in zip(arrays["scales"], samples, strict=True)]
        machines = [skdx.Machine.from_dict(json.loads(text)) for text in arrays["machines"]]
        X = as_frame(signals, arrays["fs"], arrays["rpm"], machines).set_index(arrays["kinds"])
    return add_second_channel(X) if n_channels == 2 else X


def add_second_channel(X):
    signals = [np.vstack([x, np.gradient(x[:, ::-1], axis=1)]) for x in X.signal]
    return X.assign(signal=pd.Series(signals, index=X.index, dtype=object))


def compute_outputs(model, X):
    """Return the probabilities, the diagnoses and the mean features of each column and row."""
    table = model.pipeline[:-1].transform(X)
    if isinstance(table, pd.DataFrame) and "signal" in table:
        table = [signal[:, 690:720].ravel() for signal in table.signal]
    elif isinstance(table, pd.DataFrame):
        # OrderFeatures marks a part that the machine lacks with NaN, and format 1 with 0.
        table = table.fillna(dict.fromkeys(table.filter(regex="^lines_"), 0))
    # The inverse hyperbolic sine keeps large features from hiding small ones in a mean.
    table = np.arcsinh(np.asarray(table, dtype=float))
    diagnoses = model.diagnose(X)
    return {
        "feature_column_means": np.nanmean(table, axis=0).astype(np.float32),
        "feature_row_means": np.nanmean(np.abs(table), axis=1),
        "probabilities": model.predict_proba(X),
        "diagnosis": diagnoses.diagnosis.to_numpy(str),
        "confidence": diagnoses.confidence.to_numpy(),
    }


def build_pipelines():
    """Return each model's Pipeline, and the name of its target in a `WindowSet`."""
    spectrum, forest = baselines.SpectrumFeatures, baselines.ForestClassifier
    return {
        "ceemdan_dual_attention": (recipes.ceemdan_dual_attention(), "faults"),
        "emd_attention": (recipes.emd_attention(), "y"),
        "order_aware": (recipes.order_aware(), "y"),
        "order_aware_multilabel": (recipes.order_aware(), "faults"),
        "forest": (baselines.forest(), "y"),
        "svm_two_channels": (baselines.svm(), "y"),
        "rssd_cycbd": (baselines.rssd_cycbd(), "faults"),
        "cnn": (baselines.cnn(), "faults"),
        "indicators": (make_pipeline(features.IndicatorFeatures(), forest()), "y"),
        "average": (
            make_pipeline(
                preprocessing.OutlierFilter(),
                classifiers.AveragingClassifier(
                    [
                        ("spectrum", make_pipeline(spectrum(16), forest(4))),
                        (
                            "modes",
                            make_pipeline(
                                preprocessing.EMDTransformer(2, n_sifts=3),
                                features.ModeFeatures(),
                                forest(4),
                            ),
                        ),
                    ]
                ),
            ),
            "faults",
        ),
        # skdx estimators inside scikit-learn's meta-estimators.
        "nested": (
            make_pipeline(
                preprocessing.OutlierFilter(n_sigmas=3),
                make_union(
                    make_pipeline(preprocessing.EEMDTransformer(2), spectrum(8)),
                    make_pipeline(preprocessing.CEEMDANTransformer(2), spectrum(8)),
                    make_pipeline(preprocessing.ICEEMDANTransformer(2), spectrum(8)),
                    features.CEEMDANFeatures(decompose=False),
                ),
                RobustScaler(),
                OneVsRestClassifier(forest()),
            ),
            "y",
        ),
    }


def quantize_weights(classifier):
    """Round each weight matrix to a few levels, so that its file compresses tenfold."""
    for name, weights in classifier.weights_.items():
        if weights.size > 500:
            step = np.float32(2 * weights.std())
            classifier.weights_[name] = np.rint(weights / step) * step + np.float32(0)


def select_accepted_rows(model, X):
    """Return the indices of the rows of each kind that the Pipeline accepts."""
    accepted = []
    for kind in X.index.unique():
        with suppress(skdx.InputError):
            model.predict(X[X.index == kind])
            model.diagnose(X[X.index == kind])
            accepted.append(kind)
    return np.flatnonzero(X.index.isin(accepted))


def write_model(name, pipeline, target, data):
    n_channels = 2 if name.endswith("two_channels") else 1
    if name == "indicators":  # They need one revolution of the slow shaft in each window.
        data = data.take(data.X.rpm > 1300)
    X, y = add_second_channel(data.X) if n_channels == 2 else data.X, getattr(data, target)
    names = {key: key.rpartition("__")[2] for key in pipeline.get_params()}
    pipeline.set_params(**{k: SMALL_PARAMS[n] for k, n in names.items() if n in SMALL_PARAMS})
    pipeline.fit(X, y)
    if hasattr(pipeline[-1], "weights_"):
        quantize_weights(pipeline[-1])
    known = {}
    if name in ("ceemdan_dual_attention", "emd_attention", "order_aware", "forest"):
        validation = make_gearbox(3, duration=0.7, labels=LABELS, random_state=9)
        known = {"train": data, "validation": validation.windows(WINDOW_LENGTH, WINDOW_LENGTH)}
    with tempfile.TemporaryDirectory() as temporary:
        skdx.save_model(pipeline, temporary, **known)
        model = skdx.load_model(temporary)
        output_directory = DIRECTORY / f"format_{model.card.format_version}" / name
        shutil.rmtree(output_directory, ignore_errors=True)
        shutil.copytree(Path(temporary, "data"), output_directory / "data")
    inputs = read_inputs(n_channels)
    rows = select_accepted_rows(model, inputs)
    outputs = compute_outputs(model, inputs.iloc[rows])
    np.savez_compressed(output_directory / "expected.npz", rows=rows, **outputs)
    is_unsaturated = (np.abs(outputs["probabilities"] - 0.5) < 0.49).any(axis=1)
    print(f"{name}: {len(rows)} windows, {is_unsaturated.sum()} with a probability in (0.01, 0.99)")


if __name__ == "__main__":
    if not (DIRECTORY / "inputs.npz").exists():
        write_inputs(DIRECTORY / "inputs.npz")
    training_data = make_training_data()
    for model_name, (model_pipeline, target_name) in build_pipelines().items():
        if model_name in sys.argv[1:] or len(sys.argv) == 1:
            write_model(model_name, model_pipeline, target_name, training_data)
