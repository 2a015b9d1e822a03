import json

import pytest


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        (["--participant-lable", "01"], 64, "Did you mean '--participant-label'"),
        (["--set", "coupling.permutatons=5"], 64, "Did you mean 'permutations'"),
        (["--set", "cupling.permutations=5"], 64, "Did you mean 'coupling'"),
        (["--set", "coupling"], 64, "NAME.OPTION=VALUE"),
        (["--analyses", "laso"], 64, "Did you mean 'lasso'"),
        (["--measures", "covariants"], 64, "Did you mean 'covariance'"),
        (["--sc-density", "2"], 64, "sc_density cannot be"),
        (["--nprocs", "many"], 64, "nprocs cannot be"),
        (["--participant-label", "99"], 18, "no participant '99'"),
        (["--participant-label", "../in"], 18, "no participant"),
        (["--task-id", "motor", "--atlas", "Other"], 18, "no input matches"),
        (["--config", "absent.yml"], 66, "absent.yml"),
    ],
)
def test_mistakes_get_a_cause_and_their_exit_code(study, options, code, message):
    found, printed = study.participant(*options)
    assert (found, message in printed, "Traceback" in printed) == (code, True, False), printed


def test_folders_and_levels_that_cannot_be_used(study, cli, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "file").touch()
    before = sorted(study.input.rglob("*"))
    assert cli(study.input, study.output, "grop")[0] == 17
    assert cli(tmp_path / "absent", study.output, "participant")[0] == 66
    assert cli(tmp_path / "empty", study.output, "participant")[0] == 16
    assert cli(study.input, study.input, "participant")[0] == 64
    assert cli(study.input, tmp_path / "file" / "out", "participant")[0] == 73
    assert cli(study.input, study.output, "group")[0] == 66
    assert sorted(study.input.rglob("*")) == before


def test_another_pipelines_folder_is_never_written_to(study):
    study.output.mkdir()
    description = study.output / "dataset_description.json"
    description.write_text(content := '{"GeneratedBy": [{"Name": "fMRIPrep"}]}')
    assert study.participant()[0] == 64
    assert description.read_text() == content


def test_underscores_prefixes_and_lost_zeros_are_understood(study):
    assert study.participant("--participant_label", "sub-02", "3")[0] == 0
    assert sorted(path.name for path in study.output.glob("sub-*")) == ["sub-02", "sub-03"]


def test_flags_override_the_configuration_file(study, tmp_path):
    config = tmp_path / "config.yml"
    config.write_text(
        "sc-transform: log\nrandom_seed: 3\ncovariates: [age]\ncoupling:\n  permutations: 49\n"
    )
    study.participant()
    assert study.group("--config", config, "--random-seed", "4")[0] == 0
    used = study.summary()["Options"]
    assert (used["sc_transform"], used["random_seed"], used["permutations"]) == ("log", 4, 99)
    assert used["covariates"] == ["age"]


def test_a_misspelt_key_names_its_file(study, tmp_path):
    (config := tmp_path / "config.yml").write_text("covariate: age\n")
    code, printed = study.participant("--config", config)
    assert code == 64 and "config.yml" in printed and "Did you mean 'covariates'" in printed


def test_people_are_left_out_by_name_and_reason(study, tmp_path):
    (exclusions := tmp_path / "drop.txt").write_text("sub-01\nsub-02_run-2\n")
    table = study.input / "participants.tsv"
    rows = [line.split("\t") for line in table.read_text().splitlines()]
    rows[3][rows[0].index("age")] = "n/a"
    table.write_text("\n".join("\t".join(row) for row in rows))
    study.participant()
    where = ["--where", "family != 'family8'"]
    assert study.group("--exclude", exclusions, "--covariates", "age", *where)[0] == 0
    summary = study.summary()
    assert summary["LeftOut"] == {
        "sub-01": "listed in --exclude",
        "sub-03": "no value for 'age'",
        "sub-08": "does not meet --where",
    }
    assert sum("sub-02" in uri and "timeseries" in uri for uri in summary["Sources"]) == 1


def test_a_filter_file_selects_runs(study, tmp_path):
    (filters := tmp_path / "filter.json").write_text(json.dumps({"bold": {"run": "01"}}))
    study.participant("--bids-filter-file", filters)
    assert len(list(study.output.rglob("*_timeseries.tsv"))) == 8


def test_an_analysis_that_the_data_do_not_allow_fails_only_if_asked_for(study):
    study.participant("--participant-label", "01")
    code, printed = study.group(analyses=())
    assert code == 0 and "classifier: skipped" in printed
    assert study.summary()["across_roi_r"] is None
    assert study.group(analyses=["classifier"])[0] == 65


def test_labelled_runs_stand_side_by_side(study):
    study.participant()
    study.group()
    study.group("--label", "ranked", "--sc-transform", "rank")
    plain, ranked = study.summary(pattern="*Simulated"), study.summary(pattern="*desc-ranked")
    assert (plain["Options"]["sc_transform"], ranked["Options"]["sc_transform"]) == ("none", "rank")
    assert study.group("--label", "../up")[0] == 64
