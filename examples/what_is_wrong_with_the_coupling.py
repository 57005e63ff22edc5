"""Is the coupling loose, misaligned or rough?

Train the compact form of Liu, Chen and Wang's network on torque, test it on other recordings,
and save its mistakes and a map of its layers as ``coupling_mistakes.png`` and
``coupling_layers.png``. A network need not beat the forest, which is why both are scored.
"""

from matplotlib.figure import Figure

from skdx import baselines, metrics, plots, recipes
from skdx.datasets import make_coupling
from skdx.model_selection import RecordingKFold

data = make_coupling().windows(length=256)
train, test = map(data.take, next(RecordingKFold(4).split(data.X, data.y, data.groups)))

network = recipes.emd_attention(compact=True).fit(train.X, train.y, clf__groups=train.groups)
forest = baselines.forest().fit(train.X, train.y)

print(data.describe(), "Accuracy on new recordings:", sep="\n")
for name, model in {"network": network, "baseline, a forest on spectra": forest}.items():
    print(f"  {name}: {metrics.scores(test.y, model.predict(test.X))['accuracy']:.2f}")

mistakes = plots.ConfusionDisplay.from_predictions(test.y, network.predict(test.X), ax=Figure())
mistakes.figure_.savefig("coupling_mistakes.png")
layers = plots.EmbeddingDisplay.from_estimator(
    network, test.X, test.y, max_windows=160, ax=Figure()
)
layers.figure_.savefig("coupling_layers.png")
