"""The first real use of some libraries that rest on Numba. Each gives arrays that runs can compare."""

from typing import Any

import numpy as np

_CHANCE = np.random.default_rng(1)


def stumpy() -> list[Any]:
    import stumpy

    return [stumpy.stump(_CHANCE.random(500), 20)[:, 0].astype(float)]


def numbagg() -> list[Any]:
    import numbagg

    values = _CHANCE.random((20, 200))
    return [
        numbagg.nanmean(values, axis=1),
        numbagg.nanstd(values, axis=1),
        numbagg.move_mean(values, window=5),
        numbagg.move_exp_nanmean(values, alpha=0.5),
        numbagg.group_nansum(values[0], _CHANCE.integers(0, 5, 200)),
    ]


def pandas() -> list[Any]:
    import pandas as pd

    frame = pd.DataFrame({"key": _CHANCE.integers(0, 5, 500), "value": _CHANCE.random(500)})
    return [
        frame.rolling(10).mean(engine="numba").to_numpy(),
        frame.rolling(10)
        .apply(lambda it: it.max() - it.min(), engine="numba", raw=True)
        .to_numpy(),
        frame.groupby("key").var(engine="numba").to_numpy(),
    ]


def quantecon() -> list[Any]:
    import quantecon as qe

    chain = qe.tauchen(20, 0.9, 0.1)
    return [chain.stationary_distributions, chain.simulate(100, random_state=1)]


def sparse() -> list[Any]:
    import sparse

    left, right = (sparse.COO.from_numpy(_CHANCE.integers(0, 2, (30, 30)) * 1.5) for _ in "lr")
    return [(left @ right).todense(), (left + right)[3:9].todense(), left.sum(axis=0).todense()]
