import io
import tracemalloc

import nibabel as nib
import numpy as np
import pytest
from nibabel.cifti2 import ParcelsAxis

from bidsconn.base.errors import DataError
from tests.functional import builders as make


@pytest.fixture
def atlas(tmp_path):
    return make.write_atlas(tmp_path / "atlas")


def masker_series(atlas, bold, kind="NiftiLabelsMasker"):
    from nilearn import maskers

    mask = str(bold).replace("preproc_bold", "brain_mask")
    return getattr(maskers, kind)(
        atlas, mask_img=mask, standardize=None, reports=False
    ).fit_transform(bold)


def oblique():
    turn = nib.eulerangles.euler2mat(0.1, -0.05, 0.07) @ np.diag([-3.0, 3.1, 3.5])
    return nib.affines.from_matvec(turn, (17, -14, -12))


@pytest.mark.parametrize("affine", [make.grid(), make.grid(3.3, (-19, -15.2, -11)), oblique()])
def test_series_equal_nilearns_masker(tmp_path, atlas, affine):
    mask = np.random.default_rng(1).random(make.SHAPE) > 0.1
    bold = make.write_run(tmp_path, affine=affine, mask=mask)
    values = make.read(tmp_path, atlas).run.values
    np.testing.assert_allclose(values, masker_series(atlas, bold), rtol=1e-6)


@pytest.mark.parametrize(
    "name", ["AAL.nii.gz", "Schaefer2018_400Parcels_7Networks_order_FSLMNI152_1mm.nii.gz"]
)
def test_series_of_public_atlases_equal_nilearns_masker(tmp_path, data, name):
    values, affine = make.noise(5, shape=(49, 58, 49)), make.grid(4, (-96.5, -132.5, -78.5))
    bold, atlas = make.write_run(tmp_path, values=values, affine=affine), data / "atlases" / name
    series = make.read(tmp_path, atlas)
    np.testing.assert_allclose(series.run.values, masker_series(atlas, bold), rtol=1e-6)


def test_probabilistic_maps_equal_nilearns_masker(tmp_path):
    from scipy.ndimage import gaussian_filter

    blocks = np.stack([make.block_labels() == label for label in make.LABELS], axis=-1)
    maps = gaussian_filter(blocks.astype(float), (1, 1, 1, 0))
    atlas = make.save(tmp_path / "atlas-Soft_probseg.nii.gz", maps)
    bold = make.write_run(tmp_path, affine=make.grid(3.7, (-21, -17, -13)))
    values = make.read(tmp_path, atlas).run.values
    np.testing.assert_allclose(values, masker_series(atlas, bold, "NiftiMapsMasker"), rtol=1e-5)


def test_scaled_big_endian_integers_are_read(tmp_path, atlas):
    bold = make.write_run(tmp_path)
    header = nib.Nifti1Header(endianness=">")
    nib.Nifti1Image(make.noise(), make.grid(), header, dtype=np.int16).to_filename(bold)
    stored = nib.load(bold).get_fdata()
    expected = [stored[make.block_labels() == label].mean(axis=0) for label in make.LABELS]
    np.testing.assert_allclose(make.read(tmp_path, atlas).run.values.T, expected, rtol=1e-12)


def test_a_region_lost_in_resampling_keeps_its_column(tmp_path):
    labels = np.kron(make.block_labels(), np.ones((2, 2, 2), np.int16))
    labels[labels == 7] = 0
    labels[5, 13, 5] = 7
    atlas = make.write_atlas(tmp_path / "atlas", labels=labels, affine=make.grid(2))
    make.write_run(tmp_path)
    series = make.read(tmp_path, atlas)
    assert series.run.present.tolist() == [True, False, True, True]
    assert "back" in series.notes[-1]


def test_the_atlas_is_resampled_to_each_runs_grid(tmp_path, atlas):
    for run, size in (("1", 3.992), ("2", 3.99)):
        make.write_run(tmp_path, f"task-rest_run-{run}", affine=make.grid(size))
    first, second = (next(iter(given.load())) for given in make.list_inputs(tmp_path, atlas))
    assert first.run.present.all()
    np.testing.assert_array_equal(first.run.values, second.run.values)


def test_regions_under_the_coverage_threshold_are_missing(tmp_path, atlas):
    mask = np.ones(make.SHAPE)
    mask[:4, :5], mask[:2, 5:] = 0, 0
    make.write_run(tmp_path, mask=mask)
    series = make.read(tmp_path, atlas)
    np.testing.assert_allclose(make.coverage_of(series), [0.4, 0.8, 1, 1])
    assert series.run.present.tolist() == [False, True, True, True]


def test_a_tight_field_of_view_lowers_coverage(tmp_path, atlas):
    make.write_run(tmp_path, values=make.noise()[:8])
    np.testing.assert_allclose(make.coverage_of(make.read(tmp_path, atlas)), [1, 1, 0.4, 0.4])


def test_voxels_that_are_zero_or_ever_nan_are_left_out(tmp_path, atlas):
    values = make.noise()
    values[1], values[2, :, :, 40] = 0, np.nan
    make.write_run(tmp_path, values=values)
    series = make.read(tmp_path, atlas)
    expected = values[3:6, 1:5, 1:7].mean(axis=(0, 1, 2), dtype=float)
    np.testing.assert_allclose(series.run.values[:, 0], expected)
    np.testing.assert_allclose(make.coverage_of(series), [0.6, 0.6, 1, 1])


def test_an_atlas_that_misses_the_image_is_refused(tmp_path, atlas):
    make.write_run(tmp_path, affine=make.grid(origin=(200, 0, 0)))
    with pytest.raises(DataError, match="covers 0 of the 4 regions"):
        make.read(tmp_path, atlas)


def test_memory_does_not_grow_with_the_run(tmp_path, atlas):
    peaks = []
    for volumes in (10, 10, 200):  # the first pays for imports
        values = np.ones((40, 40, 40, volumes), np.float32) + np.arange(volumes, dtype=np.float32)
        make.write_run(tmp_path, values=values)
        tracemalloc.start()
        make.read(tmp_path, atlas, figures=True)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < values.nbytes / 50


def test_a_dlabel_is_joined_to_a_dtseries_by_vertex(tmp_path):
    keys = [1] * 10 + [2] * 10 + [4] * 20 + [8] * 8
    atlas = make.write_dlabel(tmp_path / "a.dlabel.nii", keys, make.grayordinates())
    values = np.random.default_rng(0).normal(100, 1, (30, 44)).astype(np.float32)
    values[:, 8] = np.nan
    make.write_cifti_run(tmp_path, values, make.grayordinates(range(2, 20)))
    series = make.read(tmp_path, atlas)
    parts = [values[:, :8], values[:, 9:18], values[:, 18:36], values[:, 36:]]
    np.testing.assert_allclose(series.run.values.T, [p.mean(axis=1, dtype=float) for p in parts])
    np.testing.assert_allclose(make.coverage_of(series), [0.8, 0.9, 0.9, 1])
    assert series.atlas.regions.hemispheres.tolist() == ["L", "L", "R", ""]


def test_a_dlabel_of_another_density_is_refused(tmp_path):
    places = make.grayordinates(range(10), 10)
    atlas = make.write_dlabel(tmp_path / "a.dlabel.nii", [1] * 14 + [2] * 14, places)
    make.write_cifti_run(tmp_path, np.ones((30, 48), np.float32), make.grayordinates())
    with pytest.raises(DataError, match="20 vertices"):
        make.read(tmp_path, atlas)


def test_a_ptseries_brings_its_own_regions(tmp_path, monkeypatch):
    monkeypatch.setenv("BIDSCONN_CACHE", str(tmp_path / "empty"))
    places = make.grayordinates()
    parcels = ParcelsAxis.from_brain_models([("a", places[:20]), ("b", places[20:40])])
    values = np.random.default_rng(0).normal(size=(30, 2))
    make.write_cifti_run(tmp_path, values, parcels, "space-fsLR_seg-Two_bold.ptseries.nii")
    series = make.read(tmp_path)
    assert (series.atlas.name, series.atlas.regions.names) == ("Two", ("a", "b"))
    assert series.atlas.regions.hemispheres.tolist() == ["L", "R"]
    np.testing.assert_array_equal(series.run.values, values)


def test_public_ptseries_load(tmp_path, data):
    source = data / "cifti" / "sub-RAPIDTIDETEST_cifti.ptseries.nii"
    make.named(make.run_prefix(tmp_path, "task-rest"), "bold.ptseries.nii").symlink_to(source)
    (given,) = make.list_inputs(tmp_path, "parcels")
    (series,) = given.load()
    np.testing.assert_array_equal(series.run.values, nib.load(source).get_fdata())
    assert series.run.tr == 0.72


def test_a_public_dlabel_reproduces_workbenchs_parcellation(tmp_path, data):
    stem = str(data / "cifti" / "Conte69.MyelinAndCorrThickness.32k_fs_LR")
    dense = make.named(make.run_prefix(tmp_path, "task-rest"), "space-fsLR_bold.dtseries.nii")
    dense.symlink_to(f"{stem}.dtseries.nii")
    series = make.read(
        tmp_path, data / "cifti" / "Conte69.parcellations_VGD11b.32k_fs_LR.dlabel.nii"
    )
    parcelled = nib.load(f"{stem}.ptseries.nii")
    assert series.atlas.regions.names == tuple(parcelled.header.get_axis(1).name)
    whole = make.coverage_of(series) >= 0.5
    assert whole.sum() == 53
    np.testing.assert_allclose(series.run.values[:, whole], parcelled.get_fdata()[:, whole], 1e-5)


@pytest.mark.parametrize("denoise", ["none", "scrubbing"])
def test_figures_are_gathered_only_on_request_and_draw(tmp_path, atlas, denoise):
    frame = make.confounds_frame()
    frame.loc[30, "framewise_displacement"] = 1
    make.write_run(tmp_path, confounds=frame, affine=oblique())
    assert not make.read(tmp_path, atlas, denoise=denoise).figures
    figures = make.read(tmp_path, atlas, denoise=denoise, figures=True).figures
    assert [figure.name for figure in figures] == ["atlas", "coverage", "carpet"]
    assert [len(figure.draw().axes) for figure in figures] == [4, 1, 2 + (denoise != "none")]
    carpet = figures[-1].draw()
    carpet.savefig(io.BytesIO(), format="svg")
    assert len({tuple(panel.get_position().intervalx) for panel in carpet.axes}) == 1
