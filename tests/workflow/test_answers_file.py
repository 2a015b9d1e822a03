"""The answers of a group run: on the console, in their file and on the first screen."""

import json
import re
import shutil

import pandas as pd
import pytest

from bidsconn import Simulation
from bidsconn.simulate.writing import write_tables


def read(study, pattern="*Simulated"):
    (path,) = (study.output / "group").glob(f"{pattern}_answers.json")
    return json.loads(path.read_text())


@pytest.fixture
def larger(study):
    shutil.rmtree(study.input)
    write_tables(study.input, Simulation(subjects=18, regions=8, volumes=40), runs=1)
    assert study.participant()[0] == 0
    return study


def test_answers_are_printed_written_and_never_stale(larger):
    code, text = larger.group()
    found = read(larger)
    topics = ["phenotype", "dependence", "function_from_structure", "structure_from_function"]
    assert (code, list(found)) == (0, topics)
    assert all(answer["text"] in text for answer in found.values())
    assert found["dependence"]["verdict"] != "untested" == found["phenotype"]["verdict"]
    assert larger.summary()["Options"]["covariates"] == ["age", "sex"]

    options = ["--set", "association.phenotype=age", "association.features=fc"]
    larger.group(*options, "--label", "age", analyses=["association"])
    assert "with age?" in read(larger, "*desc-age")["phenotype"]["question"]
    assert larger.summary("association")["Options"]["covariates"] == ["sex"]
    assert read(larger) == found

    larger.group("--covariates", "none", analyses=["quality"])
    assert read(larger)["dependence"]["verdict"] == "untested"


def test_groups_that_age_determines_leave_their_question_unclear_and_the_rest_go_on(larger):
    path = larger.input / "participants.tsv"
    table = pd.read_csv(path, sep="\t")
    table["age"] += 100 * (table["group"] == "patient")
    table.to_csv(path, sep="\t", index=False)
    for analyses in (["coupling"], ["coupling", "classifier"]):
        larger.group("--group-column", "group", analyses=analyses)
        found = read(larger)
        assert found["phenotype"]["verdict"] == "unclear"
        assert "`--covariates age sex`" in found["phenotype"]["text"]
        assert "`--covariates sex`" in found["phenotype"]["text"]
        assert found["dependence"]["verdict"] != "untested"


def test_the_index_lists_every_file_but_sidecars_and_the_methods_count_the_people(larger):
    assert larger.group("--group-column", "group", "--where", "age > 25")[0] == 0
    (index,) = larger.output.glob("group/*_index.tsv")
    rows = pd.read_csv(index, sep="\t")
    written = {path for path in larger.output.glob("group/**/*.*") if path.parent.name != "log"}
    listed = {larger.output / name for name in rows["file"] if "*" not in name}
    assert listed <= written and {path.suffix for path in written - listed} == {".json"}
    assert not any(path.name.endswith("_report.json") for path in written - listed)
    assert rows["holds"].str.contains(" ").all()
    (methods,) = larger.output.glob("group/*_methods.txt")
    (summary,) = larger.output.glob("group/coupling/*_summary.json")
    people = json.loads(summary.read_text())["n_participants"]
    text = methods.read_text()
    assert people < 18 and f"excluded {18 - people} (" in text and f"left {people} part" in text
    assert "sub-" not in text and "sex=" not in text and "\nReferences\nBaum GL" in text
    assert "Wagner and Dray 2015" in text and "\nWagner HH, Dray S (2015)" in text
    assert "(Holm 1979)" in text and "\nHolm S (1979)" in text


def test_the_figure_beside_the_first_answer_is_embedded_once(larger):
    assert larger.cli(larger.input, larger.output, "group", "--analyses", "coupling")[0] == 0
    page = (larger.output / "group.html").read_text()
    (lead, is_embedded), *others = re.findall(r'<img [^>]*data-file="([^"]+)"( src)?', page)
    assert is_embedded and [path for path, source in others if not source] == [lead]
