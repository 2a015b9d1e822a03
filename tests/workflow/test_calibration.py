"""The calibration's own workings. Its null cohorts run from the three files named after this."""

import json
from dataclasses import replace

import pytest

from benchmarks import calibration, nulls, quick_calibration
from bidsconn import Analysis, Finding, Result
from bidsconn.plugin.registry import installed
from bidsconn.stats.matching import subcohorts
from bidsconn.testing import SCENARIOS, rejection_rates

PARTS = quick_calibration.WITHIN, quick_calibration.ACROSS, quick_calibration.PHENOTYPE


def test_the_quick_calibration_covers_every_analysis_and_would_fail_a_rate_of_15_percent():
    tested = set(installed().analyses) - set(nulls.DESCRIPTIVE)
    assert {name for part in PARTS for name in part.names} >= tested
    for part in PARTS:
        for name in part.names:
            plans = [plan for plan in part.plans.values() if plan.runs(name)]
            scored = [plan for plan in plans if plan.scenario.is_null_for("across")]
            assert quick_calibration.power(part.each * len(scored)) > 0.9
    assert quick_calibration.power(24) < 0.2


@pytest.mark.parametrize(
    "name", sorted(set(installed().analyses) - {"quality", *nulls.DESCRIPTIVE})
)
def test_planted_effects_are_found(name):
    plan = nulls.EFFECTS["groups 2.0" if name in nulls.PHENOTYPE else "coupling 1.0"]
    if name == "maps":
        plan = nulls.EFFECTS["graded coupling"]
    options = plan.options_for(installed().analysis(name))
    assert rejection_rates({name: options}, plan.scenario, range(3))["rate"].max() > 0.5


def shows_everything(cohort, options, context):
    def p():
        return float(rng.uniform(0.001, 0.05))

    rng = context.rng()
    edge, own = p(), p()
    summary = {"edge_p": edge, "own_p": own, "exact_p": 0.05, "none_p": None, "r": 0.01}
    summary |= {"edges_significant": 0, "parts": [{"p": 0.5}, {"p": p()}]}
    findings = [
        Finding("Repeats a key", 1, p=edge, topic="dependence"),
        Finding("Repeats another", 1, p=own, topic="dependence", across_people=True),
        Finding(f"Best of cohort {context.seed}", 1, p=p()),
        Finding("Motion", 1, p=p(), harmful=True),
        Finding("A description", 1),
    ]
    return Result(summary, findings=findings)


def test_every_p_that_is_shown_is_scored_once_and_only_where_it_is_null():
    def rates(name):
        scenario = SCENARIOS[name].using(subjects=8)
        found = rejection_rates({Analysis("a", shows_everything): {}}, scenario, range(3))
        assert (found["cohorts"] == 3).all()
        return found.loc["a", "rate"].to_dict()

    found = ["edge_p", "own_p", "exact_p", "parts.1.p", "Best of cohort 0", "Motion"]
    everything = dict.fromkeys(found, 1) | {"edges_significant": 0, "parts.0.p": 0}
    assert rates("plain") == everything
    assert everything.keys() - rates("shared wiring").keys() == {"edge_p"}
    assert everything.keys() - rates("unnamed motion").keys() == {"Motion"}
    assert rates("sizes").keys() == {"own_p", "Motion"}


def test_the_benchmark_resumes_and_redoes_one_analysis_under_the_verdicts(
    tmp_path, monkeypatch, capsys
):
    def voter(name, p):
        finding = Finding(name, 1, 0, p, "dependence")
        return Analysis(name, lambda cohort, options: Result({"p": p}, findings=[finding]))

    def run(*words):
        common = ["--scenarios", "tiny", "--nprocs", "1", "--results", str(path)]
        code = calibration.main([*words, *common])
        lines = [json.loads(line) for line in path.read_text().splitlines()]
        return code, [(line["analysis"], line["seed"] % 10) for line in lines]

    path, records = tmp_path / "results.jsonl", {"a": voter("a", 0.5), "b": voter("b", 0.001)}
    plain = nulls.NULLS["plain"]
    tiny = replace(plain, scenario=plain.scenario.using(subjects=4))
    monkeypatch.setattr(calibration, "analyses", records.copy)
    monkeypatch.setattr(calibration, "NULLS", {"tiny": tiny})
    assert run("--cohorts", "1") == (1, [("a", 0), ("b", 0)])
    path.write_text(path.read_text() + '{"scenario": "ti')
    assert run("--cohorts", "2") == (1, [("a", 0), ("b", 0), ("a", 1), ("b", 1)])
    assert "b p; verdict dependence; first screen in tiny." in capsys.readouterr().out
    records["b"] = voter("b", 0.5)
    code, lines = run("b", "--cohorts", "2", "--redo")
    assert (code, lines[4:]) == (0, [("b", 0), ("b", 1)])
    assert "| tiny | 0.000 | 0.000 |" in capsys.readouterr().out


def test_large_lowers_the_thresholds_for_its_own_run_alone(tmp_path, monkeypatch):
    def probe(cohort, options, context):
        parts = subcohorts(cohort.design, cohort.sc.edges, context.rng("subcohorts"))
        return Result({"p": 1 / len(parts)})

    path = tmp_path / "results.jsonl"
    monkeypatch.setattr(calibration, "analyses", {"a": Analysis("a", probe, needs={"sc"})}.copy)
    for switch in (["--large"], []):
        calibration.main([*switch, "--scenarios=sites", "--cohorts=1", f"--results={path}"])
    large, usual = map(json.loads, path.read_text().splitlines())
    assert (large["shown"]["tests"], usual["shown"]["tests"]) == ({"p": 0.5}, {"p": 1})
    assert large["seed"] == usual["seed"]
