import inspect
import re
from pathlib import Path

import pandas as pd
import pytest

import mcalloc as mc
from mcalloc.studies.compare.limits import constraint_keywords
from mcalloc.studies.compare.names import TERMS, names_help
from mcalloc.studies.compare.options import OPTIONS, READING, Options
from mcalloc.studies.compare.strategies import build_strategies

MANUAL = (Path(__file__).parents[3] / "docs" / "compare.md").read_text("utf-8")
ASSETS = ["A", "B", "C", "D"]


def build(*recipes, **options):
    options = Options({recipe: recipe for recipe in recipes}, benchmark="1/N", **options)
    return build_strategies(options, constraint_keywords(options, ASSETS), pd.RangeIndex(1))[0]


def test_the_reading_options_are_the_readers_keywords():
    keywords = list(inspect.signature(mc.read_returns).parameters)[1:]
    assert [name for name, option in OPTIONS.items() if option.group == READING] == keywords


def test_every_option_and_name_is_documented():
    assert all(f"{name}: " in mc.compare.__doc__ and f"`{name}`" in MANUAL for name in OPTIONS)
    assert all(name + term.value in names_help() and f"`{name}" in MANUAL for name, term in TERMS.items())


def test_every_rule_and_estimator_has_a_short_name():
    blocks = (mc.AbstractRule, mc.AbstractEstimator)
    exported = {name for name in mc.__all__ if isinstance(x := getattr(mc, name), type) and issubclass(x, blocks)}
    unnamed = exported - {term.block for term in TERMS.values()}
    assert {name for name in unnamed if not name.startswith("Abstract")} == {"PlugIn", "SampleMean"}


@pytest.mark.parametrize("name", TERMS)
def test_every_short_name_builds_its_block(name, returns):
    by_asset = dict.fromkeys(ASSETS, 0.25)
    given = {"market_weights": by_asset, "forecasts": by_asset, "risk_budgets": by_asset, "factors": returns}
    value = {"[=single|ward]": "=ward", "[=DRAWS]": "=10", "[=FACTORS]": "=2", "": ""}.get(TERMS[name].value, "=0.9")
    for recipe in {name + value, name + value * bool(re.match("=", TERMS[name].value))}:
        parts = build(recipe, long_only=True, **given)[recipe].parts()
        assert getattr(mc, TERMS[name].block) in map(type, parts)


def test_names_combine_with_wrappers_outermost():
    recipe = "blend=0.2+volatility-target=0.02+resampled=7+mean-variance=3+james-stein+dcc+oas"
    strategy = build(recipe, max_leverage=2)[recipe]
    blend, scaled = strategy.rule, strategy.rule.rule
    assert (blend.weight, scaled.volatility, scaled.max_leverage, scaled.rule.n_draws) == (0.2, 0.02, 2, 7)
    assert scaled.rule.rule.risk_aversion == 3
    assert (type(strategy.estimator.mean), type(strategy.estimator.cov.target)) == (mc.JamesStein, mc.OAS)


def test_an_assets_own_bounds_replace_the_common_ones():
    strategy = build("sample", long_only=True, bounds=(-1, 0.5), asset_bounds={"D": (0.1, 0.2)})["sample"]
    limits = strategy.bind(ASSETS).rule.constraints
    assert [limits.lower.tolist(), limits.upper.tolist()] == [[0, 0, 0, 0.1], [0.5, 0.5, 0.5, 0.2]]


@pytest.mark.parametrize(("given", "budget"), [([0.0], 0), ([0.5, 1.0], (0.5, 1)), (["free"], None), (None, None)])
def test_a_budget_is_read_as_a_flag_or_python_gives_it(given, budget):
    assert constraint_keywords(Options(budget=given), ASSETS) == {"budget": budget}
