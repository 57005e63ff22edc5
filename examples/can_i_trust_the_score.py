"""My model scores well. Will it do as well on the next recording?

Windows of one recording share its speed, mounting and noise. If they fall on both sides of a
split, a model can score by recognising the recording. Only a split by recording tells.
"""

from sklearn.dummy import DummyClassifier
from sklearn.model_selection import KFold, cross_val_score

from skdx import baselines
from skdx.datasets import make_gearbox
from skdx.model_selection import RecordingKFold

data = make_gearbox(3).windows(length=2048, step=1024)
forest = baselines.forest().set_params(clf__n_estimators=50)
by_recording = list(RecordingKFold(3).split(data.X, data.y, data.groups))
trials = {
    "forest, windows drawn at random": (forest, KFold(3, shuffle=True, random_state=0)),
    "forest, split by recording": (forest, by_recording),
    "baseline, the commonest label": (DummyClassifier(), by_recording),
}

print(data.describe(), "Accuracy:", sep="\n")
for name, (model, folds) in trials.items():
    print(f"  {name}: {cross_val_score(model, data.X, data.y, cv=folds).mean():.2f}")
