"""Each term of the loss against a case worked by hand."""

from math import log

import numpy as np
import pytest
import torch

from skdx.nn import ClassLoss, HybridLoss, compound_classes

# Outputs: crack, wear, inner race. Two rows of crack+inner, one of wear+inner, one of crack alone.
Y = torch.tensor([[1.0, 0, 1], [1, 0, 1], [0, 1, 1], [1, 0, 0]])
LOGITS = torch.tensor([[0.2, -0.4, 5], [0.6, 0.0, 1], [0.3, 0.3, -2], [9, 9, 9]])


def compute_contrast(contrast, logits=LOGITS, y=Y, compounds=None):
    compounds = compound_classes(y) if compounds is None else np.array(compounds)
    return HybridLoss(compounds, contrast=contrast).compute_contrast(logits, y).item()


def test_cross_entropy():
    layers = {"logits": torch.tensor([[log(3), 0.0]])}
    assert ClassLoss()(layers, torch.tensor([0])) == pytest.approx(-log(3 / 4))
    assert ClassLoss()(layers, torch.tensor([[0.0, 1]])) == pytest.approx((log(4) + log(2)) / 2)
    assert ClassLoss()({**layers, "penalty": 2}, torch.tensor([1])) == pytest.approx(log(4) + 2)


def test_contrast_at_each_class_own_output():
    # Mean crack logit of the first class 0.4, wear logit of the second 0.3.
    assert compute_contrast("own_output") == pytest.approx(0.6 - 0.1)


def test_contrast_at_the_same_output():
    # At crack 0.4 against 0.3; at wear 0.3 against -0.2.
    assert compute_contrast("same_output") == pytest.approx(((0.6 - 0.1) + (0.6 - 0.5)) / 2)


def test_only_own_output_contrast_penalizes_confident_correct_logits():
    confident = 10 * (2 * Y - 1)
    assert compute_contrast("same_output", confident) == 0
    assert compute_contrast("own_output", confident) == pytest.approx(0.6)


def test_contrast_of_nested_compounds_uses_the_extra_fault():
    y, logits = torch.tensor([[1.0, 1, 0], [1, 1, 1]]), torch.tensor([[7, 7, 0.1], [0, 0, 0.3]])
    assert compute_contrast("same_output", logits, y) == pytest.approx(0.6 - 0.2)
    assert compute_contrast("own_output", logits, y) == 0


@pytest.mark.parametrize("contrast", ["same_output", "own_output"])
def test_contrast_needs_two_compound_classes_in_the_batch(contrast):
    assert compute_contrast(contrast, LOGITS[:2], Y[:2], compound_classes(Y)) == 0


@pytest.mark.parametrize("beta", [0.02, -0.02])
def test_hybrid_loss_is_the_weighted_sum_of_its_terms(beta):
    weights = torch.tensor([[0.25, 0.25, 0.25, 0.25], [0.5, 0.5, 0, 0]]).expand(4, 2, 4)
    layers = {"logits": torch.zeros(4, 3), "weights": weights}
    loss = HybridLoss(compound_classes(Y), alpha=0.15, beta=beta)(layers, Y)
    assert loss == pytest.approx(log(2) + 0.15 * 0.6 + beta * (log(4) + log(2)))
