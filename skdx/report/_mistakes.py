"""The confusion matrix of the tune and comparison reports."""

from typing import Any

from skdx import metrics
from skdx.plots import ConfusionDisplay, FaultConfusionDisplay
from skdx.plots.display import MAX_LABEL_LENGTH, Display

# Beyond this many combinations of faults their matrix cannot be read.
_MAX_COMBINATIONS = 24


def create_confusion_display(y_true: Any, y_pred: Any) -> Display:
    """Return the matrix of labels, or one per fault if their combinations are too many or long."""
    counts = metrics.confusion(y_true, y_pred)
    longest = max(len(str(label)) for label in counts.index)
    if y_pred.ndim == 2 and (len(counts) > _MAX_COMBINATIONS or longest > MAX_LABEL_LENGTH):
        return FaultConfusionDisplay(counts)
    return ConfusionDisplay(counts)
