import pytest

from bidsconn import DataError, Regions
from bidsconn.atlases.joining import join_rows, named_apart

OLD = ["LH_Vis_1", "LH_DorsAttn_FEF_1", "LH_DorsAttn_FEF_2", "LH_Default_PCC_1", "Pons"]
NEW = ["LH_Vis_1", "LH_DorsAttn_PrCv_1", "LH_DorsAttn_FEF_1", "LH_Default_pCunPCC_1", "Pons"]


def test_schaefers_namings_are_joined_by_label_value_and_never_by_name():
    theirs = Regions([f"7Networks_{name}" for name in NEW[::-1]], [5, 4, 3, 2, 1])
    rows, (note,) = join_rows(Regions(OLD), theirs)
    assert rows.tolist() == [4, 3, 2, 1, 0]
    assert "label value" in note


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (OLD, [*NEW[:2], "LH_Cont_PFCd_1", *NEW[3:]]),
        (sorted(OLD), sorted(NEW)),
        (["LH_Vis_1", "LH_SomMot_1"], ["LH_VisCent_ExStr_1", "LH_SomMotA_1"]),
    ],
    ids=["reordered", "sorted by name", "17 networks"],
)
def test_label_values_that_mean_other_parcels_are_refused(ours, theirs):
    with pytest.raises(DataError, match="another order"):
        join_rows(Regions(ours), Regions(theirs))


def test_lists_that_lack_different_parcels_have_one_naming():
    assert not named_apart(NEW[1:], NEW[:1] + NEW[2:])


def test_label_values_do_not_join_one_hemisphere_to_the_other():
    with pytest.raises(DataError, match="label value of the atlas's R_a"):
        join_rows(Regions(["x_L", "x_R"]), Regions(["R_a", "L_a"]))
