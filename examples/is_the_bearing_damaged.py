"""I have no labelled faults. Is this bearing damaged?

`diagnose` needs no labels: a scorer that was pretrained on simulated bearings reads the defect
frequencies that the geometry predicts. It cannot assess the gears without a healthy reference, so
a recording without a bearing fault is `inconclusive`.
The baseline is the usual alarm on overall level, set on other, healthy recordings. Worn gears are
among the test recordings, since they raise the level of a machine whose bearing is sound.
"""

import numpy as np
import pandas as pd

from skdx.datasets import make_gearbox
from skdx.diagnosis import diagnose

healthy = make_gearbox(9, duration=4, labels=["normal"], random_state=1)
alarm_level = max(healthy.read(n).data.std() for n in range(len(healthy)))

new = make_gearbox(9, duration=4, labels=["normal", "wear", "inner_race", "wear+inner_race"])
signals = [new.read(n) for n in range(len(new))]
verdicts = [diagnose(signal.data, signal.fs, signal.rpm, new.machine) for signal in signals]
damaged = new.meta["label"].str.contains("inner_race").to_numpy()
answers = {
    "kinematics": ["inner_race" in verdict.diagnosis for verdict in verdicts],
    "baseline, an alarm on RMS": [signal.data.std() > alarm_level for signal in signals],
}

print(new)
print(pd.crosstab(new.meta["label"], [v.diagnosis for v in verdicts], colnames=["verdict"]))
print("Most confident:", max(verdicts, key=lambda verdict: verdict.confidence).reason)
print("Fraction of bearings correctly flagged or not (inconclusive flags nothing):")
for name, answer in answers.items():
    print(f"  {name}: {np.mean(damaged == answer):.2f}")
