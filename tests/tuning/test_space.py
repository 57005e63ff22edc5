import optuna
import pytest
import toy
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.pipeline import Pipeline

from skdx.tuning import Range
from skdx.tuning._space import Space

DIMENSIONS = st.sampled_from(
    [
        [3],
        [1, 1.0, True],
        [(1, 2), (3, 4), None],
        Range(1, 4),
        Range(1, 3, log=True),
        Range(0.05, 0.25, step=0.05),
    ]
)


def sample_points(space, count, seed):
    trials = []
    for _ in range(count):
        point = space.propose_point(trials, seed)
        trials.append(
            optuna.create_trial(
                params=point, distributions=space.distributions, value=len(trials) % 3
            )
        )
    return [space.get_params(trial.params) for trial in trials]


@settings(derandomize=True, max_examples=15, deadline=None, database=None)
@given(DIMENSIONS, DIMENSIONS, st.integers(0, 2**32 - 1))
def test_finite_space_is_sampled_without_repetition(first, second, seed):
    space = Space({"clf__x": first, "clf__behavior": second}, Pipeline([("clf", toy.Toy(0.15, 3))]))
    points = sample_points(space, space.size, seed)
    rounded = [[round(v, 9) if type(v) is float else v for v in point.values()] for point in points]
    assert len(set(map(repr, rounded))) == space.size


@pytest.mark.parametrize(("default", "is_first"), [(0.25, True), (0.3, False), (2.0, False)])
def test_default_parameters_are_the_first_point(default, is_first):
    space = Space({"clf__x": Range(0, 1, step=0.25)}, Pipeline([("clf", toy.Toy(default))]))
    assert (
        all(sample_points(space, 1, seed) == [{"clf__x": default}] for seed in range(5)) == is_first
    )
