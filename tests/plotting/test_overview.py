"""A participant's pictures, which are filled in from templates, beside Matplotlib's."""

import io
import subprocess
import sys
from base64 import b64decode
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from bidsconn import Regions, Simulation, plotting, to_edges, to_matrix
from bidsconn.report.overview import pictures

MEASURES = {"fc": "pearsoncorrelation", "sc": "weight"}


def drawn(regions, **matrices):
    return [ElementTree.fromstring(svg) for _, svg in pictures(regions, matrices, MEASURES)]


def bitmap(svg):
    encoded = svg.find(".//{*}image").get("href").partition(",")[2]
    return np.asarray(Image.open(io.BytesIO(b64decode(encoded))).convert("RGBA"), int)


def words(svg):
    return [node.text for node in svg.iterfind(".//{*}text")]


@pytest.mark.parametrize("size", [30, 450])
def test_matrices_have_the_cells_and_names_of_a_heatmap(size):
    rng, regions = np.random.default_rng(0), Simulation(regions=size).atlas
    fc, sc = rng.normal(size=(2, size * (size - 1) // 2))
    sc = np.where(sc > 0.8, np.exp(3 * sc), 0)
    _, panels = plotting.subplots(1, 2)
    plotting.heatmap(panels[0], fc, regions=regions)
    plotting.sc_matrix(panels[1], sc, regions, "SC")
    for svg, panel in zip(drawn(regions, fc=to_matrix(fc), sc=to_matrix(sc)), panels, strict=False):
        errors = np.abs(bitmap(svg) - panel.images[0].get_array())
        assert errors.max() <= 8  # one step of the scale
        assert {label.get_text() for label in panel.get_yticklabels()} < set(words(svg))


@pytest.mark.parametrize("size", [10, 60])
def test_a_point_lies_where_the_axes_say(size):
    sc, fc = np.full((2, size * (size - 1) // 2), 2.0)
    sc[0], fc[0], fc[1] = 6, 1, 3
    *_, svg = drawn(Regions.numbered(size), fc=to_matrix(fc), sc=to_matrix(sc))
    texts = list(svg.iterfind(".//{*}text"))
    x = next(float(t.get("x")) for t in texts if t.text == "6")
    y = next(float(t.get("y")) for t in texts if t.text == "1.0")
    if size == 10:
        found = [float(svg.find(".//{*}circle").get(key)) for key in ("cx", "cy")]
    else:
        opacity, image = bitmap(svg)[..., 3], svg.find(".//{*}image")
        down, across = np.argwhere(opacity[:, 100:]).mean(axis=0) + np.array([0.5, 100.5])
        found = np.array([across, down]) * float(image.get("width")) / opacity.shape[1]
    np.testing.assert_allclose(found, [x, y], atol=0.5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [0, 1, 1e-12, 3e9])
def test_names_stay_text_and_constant_matrices_are_drawn(value):
    names = ["</text><b>&", '$x$ "a"', "é\x00"]
    matrix = to_matrix(np.full(3, float(value)))
    fc, sc, scatter = drawn(Regions(names), fc=matrix, sc=matrix)
    assert {*names[:2], "é "} <= set(words(fc)) & set(words(sc))
    assert len(scatter.findall(".//{*}circle")) == np.count_nonzero(to_edges(matrix))


def test_the_pictures_need_no_fonts_or_artists():
    code = "import sys, bidsconn.report.overview; sys.exit('matplotlib.text' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
