import base64
import io
import re
from dataclasses import replace
from html import unescape
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.tsa.stattools import acf

import leopt
from leopt.core import printable
from leopt.report import distribution_plot, prediction_plot, residual_plot, shortfall_plot
from leopt.report.over_time import Course
from leopt.selection.scope import Scope

NAMES = ["two", "crowded", "infeasible", "hopeless", "risky", "alone", "controlled"]


def words(page):
    return " ".join(unescape(re.sub(r"<style>.*</style>|<[^>]*>", " ", page, flags=re.DOTALL)).split())


def drawings(page):
    return [ElementTree.fromstring(base64.b64decode(data)) for data in re.findall(r'base64,([^"]*)', page)]


@pytest.mark.parametrize("name", NAMES)
def test_every_kind_of_study_makes_a_whole_page(studies, pages, name):
    study, page = studies(name), pages(name)
    sections = re.findall(r'<section id="([\w-]+)"', page)
    assert " ".join(part for part in sections if part not in ("saving", "notes")) == (
        "verdict data over-time candidates comparison decisions distribution predictions residuals tests "
        "method"
    )
    assert all(printable(sentence) in words(page) for sentence in study.summary().sentences)
    assert f"Seed 0 Versions python {study.versions['python']}" in words(page)
    assert not re.search(r"\b(nan|inf|None)\b", words(page))
    assert not re.search(r"https?:|<script|\x1b", page)
    assert len(drawings(page)) >= 2
    assert len(page) < 450_000


@pytest.mark.parametrize("name", ["infeasible", "hopeless", "risky", "controlled", "played"])
def test_a_saved_result_gives_the_same_page(studies, pages, tmp_path, name):
    leopt.save(studies(name), tmp_path / "saved.json")
    assert words(leopt.load(tmp_path / "saved.json").to_html()) == words(pages(name))


def test_the_files_of_the_first_release_give_a_page():
    stored = Path(__file__).parents[1] / "parallel" / "stored"
    page = words(leopt.load(stored / "study.json").to_html(units="EUR"))
    assert "On 3 held-out days, the mean profit of 'history' was 540 EUR (95% interval 310 to 780)" in page
    assert "2 days, 2024-02-08 to 2024-02-09" in words(leopt.load(stored / "backtest.json").to_html())
    with pytest.raises(leopt.InputError, match="saved Solution"):
        leopt.load(stored / "solution.json").to_html()


def test_a_backtest_names_its_data_and_its_policies(studies, pages):
    page = words(pages("played"))
    for text in (
        studies("played").summary().sentences[0],
        "Data <b>sales.csv: 50 rows, 3 series",
        "Fitted on 2025-01-01 to 2025-02-09 in the first fit, and 2025-01-01 to 2025-02-14 in the last",
        "Scored on 10 days, 2025-02-10 to 2025-02-19",
        "Features weekend, rain, temperature",
        "Your current policy Bake what sold a week ago.",
    ):
        assert text in page
    assert "<script" not in pages("played")


def test_only_figures_of_like_size_share_a_panel():
    demand = pd.DataFrame(np.arange(1.0, 21) * np.ones((5, 1)), columns=[f"demand[s{i}]" for i in range(20)])
    orders = (demand + 1).rename(columns=lambda name: name.replace("demand", "order"))
    prices = (demand / 100).rename(columns=lambda name: name.replace("demand", "price"))
    panels = Course(prices.join(orders), {}, demand, pd.DataFrame(), Scope()).panels()
    assert {panel.title: [line.values[0] for line in panel.lines] for panel in panels} == {
        "Total of all 20": [230, 210],
        "s19 (the largest)": [21, 20],
        "s9 (a typical one)": [11, 10],
        "price, the mean of 20": [pytest.approx(0.105)],
    }


def test_names_stay_text_in_the_plots_and_in_a_notebook(studies, pages):
    texts = [text for drawing in drawings(pages("crowded")) for text in drawing.itertext()]
    for name in ("$x_{", "_$x_{ $ [bold]\ufffd[2J", "需要予測 {{ 7 * 7 }}"):
        assert sum(text.endswith(f". {name}") for text in texts) == 3
        assert name in words(pages("crowded"))
    assert "Error in $x_{ $" in drawings(pages("risky"))[-2].itertext()
    assert not re.search(r"<script|<img|\x1b", studies("crowded")._repr_html_())


def test_saving(studies, pages, tmp_path):
    study, table = studies("alone"), tmp_path / "history.csv"
    with matplotlib.rc_context({"axes.facecolor": "black", "text.usetex": True}):
        before = dict(matplotlib.rcParams.copy())
        assert study.to_html(str(tmp_path / "page.html")) is None
        assert dict(matplotlib.rcParams.copy()) == before
    assert (tmp_path / "page.html").read_text("utf-8") == pages("alone")
    assert "<h1>Fish &amp; &lt;chips&gt;</h1>" in study.to_html(title="Fish & <chips>")
    table.write_text("mine")
    with pytest.raises(leopt.InputError, match="not a page"):
        study.to_html(table)
    assert table.read_text() == "mine"
    assert len(list(tmp_path.iterdir())) == 2


def test_the_page_does_not_grow_with_rows_or_entries(studies):
    study, rng = studies("two"), np.random.default_rng(0)

    def noise(rows, columns):
        return pd.DataFrame(rng.normal(size=(rows, len(columns))), columns=columns)

    large = {
        "rows": noise(100_000, ["validated"]),
        "decisions": noise(2, [f"order[{i}]" for i in range(5000)]),
    }
    large |= {"forecasts": noise(100_000, ["fish"]), "residuals": noise(100_000, ["fish"])}
    trials = {name: own._replace(**large) for name, own in study.trials.items()}
    baselines = noise(100_000, ["no_features"])
    page = replace(study, trials=trials, baselines=baselines, outcomes=large["forecasts"]).to_html()
    assert len(page) < 450_000
    assert "Of 5,000 entries, 200 are shown" in words(page)


@pytest.mark.parametrize("name", ["two", "infeasible"])
def test_the_curves_are_distribution_functions(studies, name):
    study = studies(name)
    for line, (_, values) in zip(distribution_plot(study).axes[0].lines, study.values.items(), strict=True):
        heights = dict(line.get_xydata())  # the top of each step
        assert set(heights) == set(values[np.isfinite(values)])
        assert list(heights.values()) == pytest.approx([np.mean(values <= value) for value in heights])


def test_each_candidate_has_its_own_figures(studies):
    study = studies("two")

    def marks(figure, *labels):
        assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == list(study.table.index)
        return [line.get_xdata()[0] for line in figure.axes[0].lines if line.get_label() in labels]

    means = study.values.mean()
    predicted = [trial.rows["predicted"].mean() for trial in study.trials.values()]
    assert marks(prediction_plot(study), "Validated") == pytest.approx(list(means))
    assert marks(prediction_plot(study), "Predicted") == pytest.approx(predicted)
    assert marks(shortfall_plot(study), "Best", "Ruled out") == pytest.approx(list(means.max() - means))


def test_the_diagnostics_match_scipy_and_statsmodels(studies):
    study = studies("infeasible")
    errors = study.trials["point"].residuals["lamb"].to_numpy()
    figure = residual_plot(study, "point", "lamb")
    figure.savefig(io.BytesIO())
    _, shape, order, lags = figure.axes
    quantiles = stats.norm.ppf((np.arange(len(errors)) + 0.5) / len(errors))
    assert shape.lines[1].get_xydata() == pytest.approx(np.c_[quantiles, np.sort(errors)])
    assert np.array(sorted(order.lines[1].get_xydata().tolist()))[:, 1] == pytest.approx(errors)
    assert [bar.get_height() for bar in lags.containers[0]] == pytest.approx(acf(errors, nlags=12)[1:])


def test_bad_arguments_are_named(studies):
    study = studies("infeasible")
    for call, message in [
        (lambda: residual_plot(study, "most"), "not a candidate that forecasts"),
        (lambda: residual_plot(study, target="beef"), "'fish', 'lamb'"),
        (lambda: residual_plot(study, panels="qq"), "'shape'"),
        (lambda: residual_plot(studies("hopeless")), "No candidate makes forecasts"),
        (lambda: distribution_plot(study.table), "result of leopt.compare"),
    ]:
        with pytest.raises(leopt.InputError, match=message):
            call()
