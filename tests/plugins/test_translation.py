import json

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import check_estimator

from bidsconn import Cohort, Context, Regions, Simulation, Skip, to_edges, to_matrix
from bidsconn.simulate.writing import write_tables
from bidsconn.stats import Design, blocks
from bidsconn_plugins.translation import reduction, scales, validation
from bidsconn_plugins.translation.baseline import Baseline
from bidsconn_plugins.translation.estimator import ConnectomeTranslator
from bidsconn_plugins.translation.scores import Scores
from bidsconn_plugins.translation.validation import translate

SIMULATION = Simulation(subjects=40, regions=20, volumes=100)


def unrelated(seed, people=40, families=None):
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(2, people, 120))
    if families is not None:
        noise = 0.3 * noise + rng.normal(size=noise.shape)[:, families]
    return np.exp(3 + noise[0]), np.tanh(0.1 * noise[1])


def some(rows, sides="series sc", regions=slice(None)):
    kept = np.arange(20)[regions]
    series = [SIMULATION.series(row)[:, kept] for row in rows] if "series" in sides else None
    sc = [SIMULATION.sc(row)[np.ix_(kept, kept)] for row in rows] if "sc" in sides else None
    atlas = SIMULATION.atlas.take(kept)
    atlas = Regions([f"area {name}" for name in atlas], networks=np.where(kept < 8, "a", "b"))
    return Cohort.from_arrays(series, sc, regions=atlas, nprocs=1)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder, cohort = tmp_path_factory.mktemp("trained"), some(range(28))
    result = cohort.run("translation")
    result.save(folder, figures=False)
    return cohort, result, str(folder)


def test_scores_are_those_of_their_definitions():
    predicted, measured = np.random.default_rng(0).normal(size=(2, 9, 45))
    predicted += 0.2 * measured
    folds = np.arange(1, 9, 2), np.arange(0, 9, 2)
    scores, ranks, best, r = Scores.empty(folds, 2), [], [], []
    for fold in folds:
        scores.add(fold, predicted[fold], measured[fold])
        for person in fold:
            fits = {row: np.corrcoef(predicted[row], measured[person])[0, 1] for row in fold}
            r.append(fits.pop(person))
            ranks.append(np.mean([fit < r[-1] for fit in fits.values()]))
            best.append(max(fits.values()) < r[-1])
    assert scores.demeaned_r[np.concatenate(folds)] == pytest.approx(r)
    assert (scores.rank, scores.top1) == pytest.approx((np.mean(ranks), np.mean(best)))


def test_the_baseline_of_strangers_is_the_designs_adjustment():
    rng, train = np.random.default_rng(0), np.arange(14)
    design = Design(20, rng.normal(size=(20, 2)), sites=[0, 1] * 9 + [2, 2])
    values = rng.normal(size=(20, 6))
    departures = Baseline(design, train, values).departures(values, np.arange(20))
    assert departures == pytest.approx(design.adjust(values, train))


@pytest.mark.parametrize("volumes, decimals", [(100, 9), (12, 9), (12, 2)])
def test_fc_goes_in_as_its_matrix_logarithm(volumes, decimals):
    fc = np.corrcoef(np.random.default_rng(0).normal(size=(30, volumes))).round(decimals)
    values, vectors = np.linalg.eigh(fc)
    expected = to_edges(vectors * np.log(values.clip(0) + 0.03) @ vectors.T)
    found = scales.as_input(to_edges(fc).astype(np.float32), scales.PEARSON)
    assert found == pytest.approx(expected, abs=1e-4)


@pytest.fixture(params=["exact", "large"])
def form(request, monkeypatch):
    if request.param == "large":
        monkeypatch.setattr(reduction, "MOST_EXACT", 20)
        monkeypatch.setattr(reduction, "PRINCIPAL_COMPONENTS", 12)
        monkeypatch.setattr(validation, "SET_SIZE", 6)


def test_a_pattern_that_maps_to_other_edges_is_found_and_no_one_is_seen_by_their_own_model(form):
    sc, fc = unrelated(0)
    rng = np.random.default_rng(1)
    traits, patterns = rng.normal(size=(40, 3)), rng.normal(size=(2, 3, 120))
    sc, fc = sc * np.exp(0.4 * traits @ patterns[0]), fc + 0.04 * traits @ patterns[1]
    found = translate(sc, fc)
    assert all(own.adjusted.rank > 0.75 and own.test.p < 0.01 for own, _ in found.values())
    fc[0] = fc[0, ::-1]
    after = translate(sc, fc)["fc"][0].predicted
    assert after[0] == pytest.approx(found["fc"][0].predicted[0], abs=1e-5)
    assert np.abs(after - found["fc"][0].predicted).max() > 1e-3


@pytest.mark.parametrize("has_families", [False, True])
def test_every_score_of_unrelated_connectomes_is_at_chance(has_families, form):
    families, scores = np.arange(40) // (4 if has_families else 1), []
    for seed in range(10):
        design = Design(
            40, np.random.default_rng([seed, 1]).normal(size=(40, 3)), families=families
        )
        for own, _ in translate(*unrelated(seed, families=families), design=design).values():
            models = own.adjusted, own.unadjusted, own.covariates
            scores.append([(model.rank, model.demeaned_r.mean()) for model in models])
    rank, r = np.mean(scores, axis=0).T
    assert rank == pytest.approx(0.5, abs=0.04) and r == pytest.approx(0, abs=0.02)


def test_the_null_of_one_adjusted_fold_is_as_wide_as_the_ranks_vary():
    rng, ranks, spreads = np.random.default_rng(0), [], []
    design = Design(16, covariates=rng.normal(size=(16, 5)), sites=np.arange(16) % 3)
    for seed in range(200):
        scores = Scores.empty([np.arange(16)], 1)
        scores.add(np.arange(16), *map(design.residualize, rng.normal(size=(2, 16, 45))))
        test = scores.test(design, 99, Context(seed))
        ranks.append(test.value - test.null)
        spreads.append(test.draws.std())
    assert np.std(ranks) == pytest.approx(np.mean(spreads), rel=0.12)


def test_age_alone_is_no_finding():
    sc, fc = unrelated(0)
    rng = np.random.default_rng(1)
    age, patterns = rng.normal(size=(40, 1)), rng.normal(size=(2, 120))
    sc, fc = sc * np.exp(age * patterns[0]), fc + 0.1 * age * patterns[1]
    own = translate(sc, fc, design=Design(40, age))["fc"][0]
    assert min(own.covariates.rank, own.unadjusted.rank) > 0.65
    assert own.adjusted.rank < 0.62 and own.test.p > 0.05


def test_one_sc_for_everyone_is_skipped():
    sc, fc = unrelated(0)
    with pytest.raises(Skip, match="same pattern of SC"):
        translate(np.tile(sc[0], (40, 1)), fc)


def test_large_data_give_the_same_numbers(monkeypatch):
    data = unrelated(0)
    whole = translate(*data)["sc"][0].predicted
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 500)
    monkeypatch.setattr(blocks, "IN_MEMORY_BYTES", 0)
    assert translate(*data, context=Context())["sc"][0].predicted == pytest.approx(whole, rel=1e-3)


def test_the_form_for_large_cohorts_agrees_with_the_exact_one_and_is_named(monkeypatch):
    cohort = Simulation(subjects=90, regions=20, volumes=60).cohort(nprocs=1)
    exact = cohort.run("translation")
    monkeypatch.setattr(reduction, "MOST_EXACT", 50)
    monkeypatch.setattr(reduction, "PRINCIPAL_COMPONENTS", 40)
    monkeypatch.setattr(validation, "SET_SIZE", 10)
    large = cohort.run("translation", permutations=499)
    for name in ("fc_from_sc", "sc_from_fc"):
        for key in (f"{name}_rank", f"{name}_demeaned_r"):
            assert large.summary[key] == pytest.approx(exact.summary[key], abs=0.03)
        assert large.summary[f"{name}_top1_chance"] == pytest.approx(1 / 9)
        assert large.summary[f"{name}_rank_p"] == 0.002
    assert "principal components" in large.methods and "principal" not in exact.methods
    assert large.figure("identification").axes


def test_the_result_votes_and_has_each_persons_matrix(trained):
    cohort, result, _ = trained
    assert [finding.significant for finding in result.findings] == [True, True]
    assert all(result.figure(name).axes for name in ("identification", "regions"))
    assert result.summary["fc_from_sc_r"] > result.summary["fc_from_sc_r_mean"]
    assert result.summary["fc_from_sc_rank_covariates"] is None
    assert list(result.tables["networks"].frame["network"]) == ["a", "b"]
    predicted = np.array([result.predicted["fc_from_sc"][id] for id in cohort.ids])
    errors = predicted - cohort.fc.edges
    assert np.mean(errors**2) < cohort.fc.edges.var(axis=0).mean()
    assert all(len(values) <= 14 or values.ndim == 1 for values in result.model.arrays.values())


def test_the_stored_model_is_the_estimator_and_needs_one_modality(trained):
    cohort, _, folder = trained
    new = some(range(28, 40), "series")
    result = new.run("translation", trained=folder)
    expected = (
        ConnectomeTranslator("sc").fit(cohort.fc.edges, list(cohort.sc)).predict(new.fc.edges)
    )
    assert list(result.features) == ["sc_from_fc"]
    assert [(finding.value, finding.p) for finding in result.findings] == [(12, None)]
    assert result.figure("predicted").axes and not result.references
    assert result.features["sc_from_fc"].values == pytest.approx(expected, rel=1e-3, abs=1e-3)


def test_a_stored_model_is_scored_on_new_people_with_fewer_regions_in_another_order(trained):
    order = np.random.default_rng(0).permutation(20)
    result = some(range(26, 40), regions=order[:18]).run("translation", trained=trained[2])
    assert result.summary["n_participants"] == 12
    assert result.summary["sc_from_fc_rank"] > 0.9 and result.summary["sc_from_fc_rank_p"] < 0.01
    straight, shuffled = (
        some([30], regions=rows).run("translation", trained=trained[2]).predicted["fc_from_sc"]
        for rows in (slice(None), order)
    )
    expected = to_edges(to_matrix(straight["sub-001"])[np.ix_(order, order)])
    assert shuffled["sub-001"] == pytest.approx(expected, abs=1e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_the_estimator_passes_scikit_learns_checks():
    check_estimator(ConnectomeTranslator())


def test_predictions_from_the_command_line_cannot_be_imported_as_measurements(tmp_path, cli):
    write_tables(tmp_path / "in", Simulation(subjects=15, regions=12, volumes=60))
    folders, quick = [tmp_path / "in", tmp_path / "out"], ["--no-reports", "--nprocs", 1]
    cli(*folders, "participant", *quick)
    assert cli(*folders, "group", *quick, "--analyses", "translation")[0] == 0
    folder = tmp_path / "out" / "group" / "translation"
    paths = sorted(folder.glob("sub-*_stat-scfromfc_relmat.tsv"))
    matrix = pd.read_csv(paths[0], sep="\t", index_col=0).to_numpy()
    assert len(paths) == 15 and matrix.shape == (12, 12) and matrix.min() == 0 < matrix.max()
    assert not any(
        "sub-" in file
        for file in json.loads(next(folder.glob("*_report.json")).read_text())["files"]
    )
    pattern = paths[0].name.replace("sub-01", "sub-{subject}")
    code, printed = cli("import", tmp_path / "again", "--atlas", "A", "--sc", folder / pattern)
    assert code == 65 and "prediction and no measurement" in printed
