"""I have recordings at two speeds. Will the model work at a third?

Fault lines move with the shaft, while resonances stay. So hold out each speed in turn, and compare
a model that reads the machine's own orders with one that reads fixed frequencies.
"""

from sklearn.model_selection import cross_val_predict

from skdx import baselines, metrics, recipes
from skdx.datasets import make_gearbox
from skdx.model_selection import LeaveConditionOut

data = make_gearbox(9, rpm=(900, 1200, 1500)).windows(length=5120, step=5120)
models = {
    "order-aware": recipes.order_aware(),
    "baseline, a forest on spectra": baselines.forest().set_params(clf__n_estimators=100),
}

print(data.describe(), "Macro-F1 at an unseen speed:", sep="\n")
for name, model in models.items():
    speeds = data.meta["nominal_rpm"]
    predicted = cross_val_predict(model, data.X, data.faults, groups=speeds, cv=LeaveConditionOut())
    print(f"  {name}: {metrics.scores(data.faults, predicted)['macro_f1']:.2f}")
