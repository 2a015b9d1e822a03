"""The whole road on the cohort of Aerts et al. (2018)."""

import json

import numpy as np
import pytest

import bidsconn
from benchmarks.cohorts import btc_arrays
from bidsconn.simulate.unrelated import Unrelated


def test_btc_gives_the_reference_values(data, cli, tmp_path):
    btc, stem = data / "btc", "sub-{subject}/ses-{session}/*"
    sources = ["--timeseries", btc / f"{stem}_timeseries.tsv", "--sc", btc / f"{stem}_sc.tsv"]
    sources += ["--regions", btc / "regions.tsv", "--participants", btc / "participants.tsv"]
    levels, preop = [tmp_path / "in", tmp_path / "out"], ["--session-label", "preop"]
    assert cli("import", tmp_path / "in", "--atlas", "DK68", *sources)[0] == 0
    assert cli(*levels, "participant", "--no-reports", *preop)[0] == 0
    assert cli(*levels, "group", "--analyses", "coupling", "--covariates", "none", *preop)[0] == 0
    (path,) = (tmp_path / "out").glob("group/coupling/*_summary.json")
    summary = json.loads(path.read_text())
    found = [summary[key] for key in ("n_participants", "edge_r", "roi_r", "across_roi_r")]
    assert found == pytest.approx([36, 0.2213, 0.6867, 0.2019], abs=5e-5)
    (path,) = (tmp_path / "out").glob("group/*_answers.json")
    assert json.loads(path.read_text())["dependence"]["verdict"] == "yes"
    assert ">Yes<" in (tmp_path / "out" / "group.html").read_text()


def test_white_noise_in_place_of_the_series_shows_no_relation(data):
    arrays, rng = btc_arrays(data), np.random.default_rng(0)
    arrays["series"] = [rng.normal(size=series.shape) for series in arrays["series"]]
    result = bidsconn.Cohort.from_arrays(**arrays).run("coupling")
    assert result.summary["roi_r"] > 0.5
    assert min(result.summary[f"{key}_p"] for key in ("edge_r", "roi_r", "across_roi_r")) > 0.05
    assert bidsconn.answers({"coupling": result.findings})["dependence"].verdict == "no"


@pytest.mark.parametrize(("has_coordinates", "verdict"), [(True, "no"), (False, "unclear")])
def test_real_series_with_an_invented_sc_get_no_yes(data, has_coordinates, verdict):
    arrays = btc_arrays(data)
    arrays["sc"] = Unrelated(0, 36, arrays["regions"], patterns="none").sc()
    if not has_coordinates:
        arrays["regions"] = arrays["regions"].names
    cohort = bidsconn.Cohort.from_arrays(**arrays, nprocs=1)
    names = "coupling", "independence", "lasso", "inference", "communication", "deconvolution"
    answers = bidsconn.answers({name: cohort.run(name).findings for name in names})
    assert [answer.verdict for answer in answers.values()] == ["untested", *[verdict] * 3]
