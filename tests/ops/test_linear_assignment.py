import itertools
import math

import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment

from boxops import reference
from tests import generators as make
from tests import pairings

INF, NAN = math.inf, math.nan
SHAPES = [(1, 1), (1, 9), (9, 1), (3, 40), (17, 17), (33, 16), (31, 32), (70, 5)]


def solve(backend, cost, *options, dtype=torch.float32):
    return backend.check("linear_assignment", torch.tensor(cost, dtype=dtype), *options).tolist()


def test_worked_examples(backend):
    assert solve(backend, [[4, 1, 3], [2, 0, 5], [3, 2, 2]]) == [1, 0, 2]
    assert solve(backend, [[4, 1, 3], [2, 0, 5], [3, 2, 2]], True) == [0, 2, 1]
    assert solve(backend, [[5, INF], [1, NAN], [INF, INF]]) == [-1, 0, -1]
    assert solve(backend, [[5, -INF], [1, NAN], [-INF, -INF]], True) == [0, -1, -1]
    assert solve(backend, [[0.1, 0.7], [0.6, 5]]) == [1, 0]
    assert solve(backend, [[0.1, 0.7], [0.6, 5]], False, 0.8) == [0, -1]
    assert solve(backend, [[0.9, 0.3], [0.4, 0]], True, 0.2) == [0, -1]


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0), (0, 2, 3), (2, 0, 3), (2, 3, 0)])
def test_nothing_to_pair(backend, shape):
    assert (backend.check("linear_assignment", torch.zeros(shape)) == -1).all()


@pytest.mark.parametrize("kind", pairings.COSTS)
def test_kinds_of_cost(backend, kind):
    options = itertools.cycle([(False, 0.4), (True, None), (True, 0.5)])
    for shape, dtype in itertools.product(SHAPES, make.EXPONENTS):
        cost = pairings.costs(make.seeded(0), *shape, kind=kind, dtype=dtype)
        backend.check("linear_assignment", cost)
        backend.check("linear_assignment", cost, *next(options))


@pytest.mark.parametrize("kind", ["random", "tied", "constant", "product", "some_forbidden"])
@pytest.mark.parametrize("shape", [(120, 120), (30, 1700), (300, 110), (700, 700)], ids=str)
def test_totals_are_those_of_scipy(backend, kind, shape):
    if backend.id == "harness" and min(shape) > (30 if kind == "product" else 200):
        pytest.skip("the harness would take seconds")
    cost = pairings.costs(make.seeded(1), *shape, kind=kind).nan_to_num(INF, INF)
    expected = torch.full(shape[:1], -1)
    rows, columns = linear_sum_assignment(cost)
    expected[rows] = torch.tensor(columns)
    pairings.assert_as_cheap(backend.check_against_cpu("linear_assignment", cost), expected, cost)


def test_dtypes_views_and_batches_choose_alike_among_ties(backend):
    for shape in ((2, 1, 3, 21, 6), (3, 9, 9), (2, 5, 70)):
        cost = pairings.costs(make.seeded(2), *shape, kind="tied")
        expected = backend.check("linear_assignment", cost)
        for dtype, view in itertools.product(make.FLOATS, make.VIEWS.values()):
            assert backend.run("linear_assignment", view(cost.to(dtype))).equal(expected)
        assert backend.run("linear_assignment", cost[-1]).equal(expected[-1])
        assert backend.run("linear_assignment", cost.expand(2, *shape))[1].equal(expected)


@pytest.mark.parametrize("dtype", make.EXPONENTS, ids=str)
def test_a_cost_equal_to_max_cost_is_not_allowed(backend, dtype):
    for limit in (0.7, 0.8):  # which round down and up in float32
        thresholds = make.with_neighbours(torch.tensor(limit, dtype=dtype))
        found = [solve(backend, [[limit]], False, one, dtype=dtype) for one in (limit, *thresholds)]
        assert found == [[-1], [-1], [-1], [0]]
    assert solve(backend, [[1, 2], [INF, INF]], False, INF, dtype=dtype) == [0, -1]
    assert solve(backend, [[1, -INF]], False, -INF, dtype=dtype) == [-1]


@pytest.mark.parametrize("dtype", make.EXPONENTS, ids=str)
def test_extreme_costs(backend, dtype):
    top, tiny = torch.finfo(dtype).max, torch.finfo(dtype).tiny / 64
    assert solve(backend, [[-top, top], [top, INF]], dtype=dtype) == [1, 0]
    assert solve(backend, [[0, -INF], [0, 1]], dtype=dtype) == [1, 0]
    assert solve(backend, [[-INF, 9], [0, INF]], dtype=dtype) == [1, 0]
    assert solve(backend, [[tiny, 2 * tiny], [tiny, 3 * tiny]], dtype=dtype) == [1, 0]
    assert sorted(solve(backend, [[-INF] * 3] * 3, dtype=dtype)) == [0, 1, 2]


@pytest.mark.parametrize("shape", [(40, 40), (30, 45)], ids=str)
def test_large_costs_that_are_not_needed_do_not_blur_the_others(backend, shape):
    cost = pairings.costs(make.seeded(3), *shape)
    barred = (cost.flip(0) < 0.7).fill_diagonal_(False)
    expected = backend.check("linear_assignment", cost.masked_fill(barred, INF))
    assert backend.run("linear_assignment", cost.masked_fill(barred, 1e30)).equal(expected)


@pytest.mark.parametrize("shape", [(12, 12), (9, 14)], ids=str)
def test_huge_costs_do_not_erase_tiny_ones(backend, shape):
    cost = pairings.costs(make.seeded(4), *shape, dtype=torch.float64)
    barred = (cost.flip(0) < 0.3).fill_diagonal_(False)
    expected = backend.check("linear_assignment", cost.masked_fill(barred, INF))
    extreme = (cost * 1e-300).masked_fill(barred, 1e300)
    assert backend.run("linear_assignment", extreme).equal(expected)


@pytest.mark.parametrize("max_cost", [1e18, 1.7e308])
def test_a_max_cost_far_above_the_costs_changes_nothing(backend, max_cost):
    cost = pairings.costs(make.seeded(5), 4, 20, 20, kind="crowded", dtype=torch.float64)
    expected = backend.check("linear_assignment", cost)
    assert backend.run("linear_assignment", cost, False, max_cost).equal(expected)


@pytest.mark.parametrize("max_cost", [None, 1.0])
def test_the_oracle_against_every_pairing(max_cost):
    for seed, shape in enumerate(list(itertools.product(range(1, 5), repeat=2)) * 3):
        cost = pairings.costs(make.seeded(seed), *shape, kind="some_forbidden").numpy()

        def rank(columns, cost=cost):
            paired = np.array([cost[i, j] for i, j in enumerate(columns) if j >= 0])
            if not (paired < (max_cost or INF)).all():
                return INF, INF
            return (0, sum(paired - max_cost)) if max_cost else (-len(paired), sum(paired))

        every = set(itertools.permutations([*range(shape[1]), *[-1] * shape[0]], shape[0]))
        found = tuple(reference.linear_assignment(torch.tensor(cost), False, max_cost).tolist())
        assert found in every and rank(found) == min(map(rank, every))
