"""What charts and matrices show, and how figures are saved."""

import io
from base64 import b64decode
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib.text import Text
from PIL import Image
from scipy import stats

from bidsconn import Figure, Regions, plotting, to_edges
from bidsconn.graphics.frames import round_ticks
from bidsconn.plotting.panels import Panel
from bidsconn.plotting.style import styled
from bidsconn.store.figures import to_svg

RNG = np.random.default_rng(0)
REGIONS = Regions(
    ["a_L", "b_L", "c_L", "a_R", "b_R", "c_R"],
    networks=["Visual", "Default", "", "Visual", "Default", "Default"],
    coordinates=[[x, y, 10] for x in (-30, 30) for y in (-70, -20, 40)],
)


@pytest.fixture
def panel():
    return plotting.subplots()[1][0]


def ticks(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def svg(figure):
    return to_svg(Figure("name", "", lambda: figure))


def svg_text(figure):
    return [node.text for node in ElementTree.fromstring(svg(figure)).iterfind(".//{*}text")]


def reddest(panel):
    image = np.asarray(panel.images[0].get_array(), int)
    return np.argwhere(image[..., 0] > image[..., 2] + 60).tolist()


def test_a_matrix_is_ordered_and_labelled_by_network(panel):
    matrix = np.zeros((6, 6))
    matrix[3, 1] = 1  # from a_R, the second visual region, to b_L, the first default one
    plotting.heatmap(panel, matrix, regions=REGIONS, vmin=-1, vmax=1)
    assert reddest(panel) == [[1, 2]]
    assert ticks(panel.xaxis) == ticks(panel.yaxis) == ["Visual", "Default", "Other"]
    assert panel.get_yticks().tolist() == [0.5, 3, 5]


@pytest.mark.parametrize(
    ("regions", "expected"),
    [
        (
            Regions(["a_R", "a_L", "b_L"], lobes=["Frontal", "Frontal", "Insula"]),
            ["Frontal", "Insula"],
        ),
        (Regions(["a_R", "a_L", "b_L"]), ["Left", "Right"]),
        (Regions(["roi10", "roi9", "area"]), ["area", "roi9", "roi10"]),
        (None, []),
    ],
)
def test_other_orders(panel, regions, expected):
    plotting.heatmap(panel, [1, 2, 3], regions=regions)
    assert ticks(panel.yaxis) == expected


def test_a_lone_edge_survives_in_a_large_matrix(panel):
    matrix = np.zeros((1000, 1000))
    matrix[30, 900] = 1
    plotting.heatmap(panel, matrix, vmin=-1, vmax=1)
    assert reddest(panel) == [[10, 300]]


def test_significant_cells_are_marked(panel):
    marked = np.zeros((3, 3), bool)
    marked[0, 2] = True
    plotting.network_matrix(panel, np.arange(9).reshape(3, 3), list("abc"), "t", marked)
    assert panel.collections[1].get_offsets().tolist() == [[2, 0]]


def test_only_significant_edges_are_drawn():
    values = np.zeros((6, 6))
    values[0, 2], values[3, 4], values[0, 5] = 2, 9, -3
    passed = to_edges(np.isin(values, (2, -3)))
    brain, circle, _ = plotting.edge_figure(REGIONS, to_edges(values), "t", significant=passed).axes
    lines = [own for own in brain.collections if hasattr(own, "get_segments")]
    assert [len(own.get_segments()) for own in lines] == [1, 2, 2, 0]  # left, behind, above, right
    assert brain.get_title() == "2 significant edges"
    assert len(circle.collections[0].get_paths()) == 2
    nothing = plotting.edge_figure(REGIONS, to_edges(values), "t", significant=passed & False)
    assert svg_text(nothing) == ["No edge is significant."]
    most = plotting.edge_figure(REGIONS, values, "t", most=1)
    assert most.axes[0].get_title() == "The 1 strongest of 3 edges"


def test_the_left_hemisphere_is_on_the_left_of_the_circle(panel):
    plotting.chord(panel, Regions(REGIONS.names), [[0, 2]], [1], "r")
    assert (panel.collections[0].get_paths()[0].vertices[:, 0] < 0).all()


def test_the_fit_and_its_band_are_those_of_least_squares(panel):
    x, y = RNG.normal(size=(2, 30))
    plotting.scatter(panel, [*x, 9], [*y, np.nan], "x", "y", fit=True)
    grid, line = panel.lines[1].get_data()
    expected = sm.OLS(y, sm.add_constant(x)).fit().get_prediction(sm.add_constant(grid))
    band = panel.collections[0].get_paths()[0].vertices
    ends = [(min(own), max(own)) for own in (band[band[:, 0] == step, 1] for step in grid)]
    np.testing.assert_allclose(line, expected.predicted_mean)
    np.testing.assert_allclose(ends, expected.conf_int())


def test_everyone_is_a_point_in_their_group(panel):
    values, groups = RNG.normal(size=20), np.array(["b", "a"] * 10)
    values[0] = np.nan
    plotting.by_group(panel, values, groups, "y")
    assert ticks(panel.xaxis) == ["a\nn = 10", "b\nn = 9"]
    points, interval, _ = panel.lines[3:]
    np.testing.assert_array_equal(points.get_ydata(), values[2::2])
    assert np.abs(points.get_xdata() - 1).max() < 0.5
    expected = stats.ttest_1samp(values[2::2], 0).confidence_interval()
    np.testing.assert_allclose(interval.get_ydata(), expected)


def test_sessions_are_joined_within_people(panel):
    plotting.paired(panel, [[1, 2, 3], [4, np.nan, 6]], ["a", "b", "c"], "y")
    tracks = [track[:, 1].tolist() for track in panel.collections[0].get_segments()]
    assert tracks == [[1, 2, 3], [4, 6]]
    assert ticks(panel.xaxis) == ["a\nn = 2", "b\nn = 1", "c\nn = 2"]


def every_chart(name, values):
    """A figure of each kind of panel, with one name wherever a user's text goes."""
    figure, panels = plotting.grid(12)
    size, table = len(values), np.c_[values, values]
    groups = np.resize([name, "other"], size)
    plotting.by_group(panels[0], values, groups, "y")
    plotting.scatter(panels[1], np.arange(size), values, name, "y", groups=groups, fit=True)
    plotting.paired(panels[2], table, ["a", "b"], "y", groups=groups)
    plotting.estimates(panels[3], [name, "b"], [1, 2], "d", significant=[1, 0], chance=[[0, 1]] * 2)
    plotting.null_histogram(panels[4], values, 1, 0.002, name)
    plotting.histogram(panels[5], values, name, "People", reference=0)
    plotting.curves(panels[6], [1, 2], {name: table, "b": table}, "x", "y")
    plotting.roc_curves(panels[7], {name: [1, 3, 2, 4]}, [0, 0, 1, 1])
    plotting.p_quantiles(panels[8], np.abs(values) / 9)
    plotting.network_matrix(panels[9], np.resize(values, (2, 2)), [name, "b"], name)
    plotting.brain_map(panels[10], REGIONS, np.resize(values, 6), name)
    panels[11].plot([0, 1], label=name)
    panels[11].legend(loc="center")
    return figure


@styled  # outside the style, text would be measured in another font than it is saved in
def test_nothing_overlaps_or_is_cut_off_and_text_is_small():
    figure = every_chart("a rather long name", RNG.normal(size=40))
    figure.savefig(io.BytesIO(), format="png", dpi=figure.dpi)
    boxes = [panel.get_tightbbox(for_layout_only=True) for panel in figure.axes]
    for number, (panel, box) in enumerate(zip(figure.axes, boxes, strict=True)):
        assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max)
        assert not box.count_overlaps(boxes[:number])
        assert not panel.get_legend() or not panel.get_legend().get_window_extent().overlaps(
            panel.bbox
        )
    assert {text.get_size() for text in figure.findobj(Text) if text.get_text()} <= {7, 8}
    assert figure.get_figwidth() == plotting.DOUBLE_COLUMN


def test_users_text_stays_text_and_constant_values_are_drawn():
    name = r"$\x<b>&$"
    found = svg_text(every_chart(name, np.ones(4)))
    assert found.count(name) >= 11 and set("abcdefghijkl") <= set(found)
    assert f"{name}, AUC 0.75" in found


@pytest.mark.filterwarnings("error")
def test_missing_values_give_sentences():
    found = svg_text(every_chart("a\x00b", np.full(4, np.nan)))
    assert found.count("There is no value to show.") == 2 and "Nothing was tested." in found


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", ["患者", "रोगी"])
def test_scripts_that_the_fonts_lack_stay_text_without_a_warning(panel, name):
    plotting.scatter(panel, [1, 2], [1, 2], name, "y")
    assert name in svg_text(panel.figure)


def test_a_name_that_is_a_valid_formula_stays_text(panel):
    plotting.by_group(panel, [1, 2, 3, 4], [r"$\alpha$", r"$\alpha$", "$x$", "$x$"], "y")
    found = " ".join(svg_text(panel.figure))
    assert r"$\alpha$" in found and "$x$" in found and "α" not in found


def test_a_pdf_has_real_fonts_and_the_users_settings_stay(panel):
    before, buffer = dict(mpl.rcParams), io.BytesIO()
    plotting.scatter(panel, [1, 2], [1, 2], "$5 to $6", "y")
    panel.figure.savefig(buffer, format="pdf")
    assert b"/FontFile2" in buffer.getvalue() and b"/Type3" not in buffer.getvalue()
    assert dict(mpl.rcParams) == before
    assert "$5 to $6" in svg_text(panel.figure)


@styled
def test_long_names_take_room_from_their_neighbours():
    figure, (left, middle, right) = plotting.subplots(1, 3)
    plotting.null_histogram(right, [1, 2], 3, 0.002, "t")
    middle.set_yticks([0], ["LH_SalVentAttn_FrOperIns_1 – RH_Default_pCunPCC_2"])
    svg(figure)
    assert left.bbox.x1 < middle.get_tightbbox().x0
    assert middle.bbox.width == pytest.approx(left.bbox.width, rel=0.05)
    figure.savefig(io.BytesIO(), format="png", dpi=figure.dpi)
    assert not right.letter.get_window_extent().overlaps(right.get_legend().get_window_extent())


def test_what_a_report_hides_is_never_split(panel):
    name = "the series of sub-CON01 in /data/a long study name/of the clinic/notes.txt"
    plotting.estimates(panel, [name], [1], name)
    assert svg_text(panel.figure).count(name) == 2


def test_a_callers_own_colour_bar_gets_room():
    figure, (left, right) = plotting.subplots(1, 2)
    bar = figure.colorbar(left.imshow(np.eye(3)), ax=left)
    svg(figure)
    assert left.bbox.x1 < bar.ax.bbox.x0 < bar.ax.bbox.x1 < right.bbox.x0


def test_a_saved_matrix_has_exactly_its_colours(panel):
    plotting.heatmap(panel, RNG.normal(size=(200, 200)))
    link = next(ElementTree.fromstring(svg(panel.figure)).iterfind(".//{*}image"))
    encoded = link.get("{http://www.w3.org/1999/xlink}href").partition(",")[2]
    saved = Image.open(io.BytesIO(b64decode(encoded)))
    assert saved.mode == "P"
    np.testing.assert_array_equal(saved.convert("RGBA"), panel.images[0].get_array())


@pytest.mark.parametrize("is_round", [False, True])
def test_an_image_is_clipped_as_matplotlib_clips_it(panel, is_round):
    def clip(content):
        root = ElementTree.fromstring(content)
        (name,) = [g.get("clip-path")[5:-1] for g in root.iterfind(".//{*}image/..")]
        (shape,) = root.find(f".//*[@id='{name}']")
        sizes = [float(shape.get(key, 0)) for key in ("x", "y", "width", "height")]
        return [shape.tag, *sizes]

    panel.figure.set_layout_engine("none")
    image = panel.imshow(np.eye(9), interpolation="none")
    panel.set(xlim=(2, 5), ylim=(6, 1))
    if is_round:
        image.set_clip_path(mpl.patches.Circle((3, 3), 1, transform=panel.transData))
    panel.figure.savefig(buffer := io.BytesIO(), format="svg")
    assert clip(svg(panel.figure)) == pytest.approx(clip(buffer.getvalue()), abs=0.01)


def test_dense_layers_keep_files_small_and_the_same():
    def draw():
        rng = np.random.default_rng(0)
        figure, (cloud, people, matrix) = plotting.subplots(1, 3)
        plotting.scatter(cloud, *rng.normal(size=(2, 499_500)), "SC", "FC")
        plotting.paired(people, rng.normal(size=(2000, 2)), ["a", "b"], "FC")
        plotting.heatmap(matrix, rng.normal(size=499_500))
        return figure

    content = svg(draw())
    assert len(content) < 600_000 and content == svg(draw())


@pytest.mark.parametrize(("largest", "label"), [(5, "SC"), (1000, "log₁₀ SC")])
def test_only_skewed_sc_is_drawn_as_logarithms(largest, label):
    _, (panel,) = plotting.subplots()
    plotting.sc_fc_scatter(panel, np.array([0, 1, 1, largest]), np.arange(4))
    assert panel.get_xlabel() == label
    assert list(panel.lines[0].get_xdata()) == ([1, 1, 5] if label == "SC" else [0, 0, 3])


def test_a_categorical_gives_the_order_of_groups():
    groups = pd.Categorical(["a", "z", "a", "z"], ["z", "unused", "a"])
    _, (panel,) = plotting.subplots()
    plotting.by_group(panel, [1, 2, 3, 4], groups, "FC")
    assert [label.get_text()[0] for label in panel.get_xticklabels()] == ["z", "a"]


def test_quick_axes_draw_what_matplotlibs_do(monkeypatch):
    def pixels():
        figure, (small, own, names) = plotting.subplots(1, 3)
        plotting.scatter(small, [1, 2, 9], [1e-9, 2e-9, 4e-9], "x", "y")
        own.plot([1, 1000], [0, 1])
        own.set(xscale="log", title="Title")
        own.tick_params("y", labelright=True, colors="red")
        own.get_yticklabels()[1].set_color("blue")
        plotting.heatmap(names, np.eye(6)[::-1], regions=REGIONS)
        figure.savefig(io.BytesIO(), format="raw", dpi=80)
        small.set_xlim(-50, 50)
        figure.savefig(buffer := io.BytesIO(), format="raw", dpi=80)
        return buffer.getvalue()

    quick = pixels()
    monkeypatch.delattr(Panel, "_init_axis")
    assert quick == pixels()


def test_a_colour_bars_numbers_stand_beside_their_colours(panel):
    plotting.heatmap(panel, [-5, 0, 3], cmap="viridis", vmin=-1, vmax=3, label="t")
    panel.figure.savefig(buffer := io.BytesIO(), format="png", dpi=panel.figure.dpi)
    image, (bar,) = np.asarray(Image.open(buffer)) / 255, panel.artists
    for value in (0, 1, 2):
        (text,) = [text for text in bar.findobj(Text) if text.get_text() == str(value)]
        x, y = text.get_transform().transform((0.12, text.get_position()[1])).astype(int)
        expected = mpl.colormaps["viridis"]((value + 1) / 4)
        np.testing.assert_allclose(image[-y - 1, x], expected, atol=0.03)
    assert panel.figure.bbox.contains(*bar.get_window_extent().max)


@pytest.mark.parametrize(
    ("low", "high", "labels"),
    [
        (-0.21, 0.21, "−0.2 0.0 0.2"),
        (0, 100, "0 50 100"),
        (0, 4.1e7, "0 2e+07 4e+07"),
        (1.0e-8, 1.21e-8, "1e−08 1.1e−08 1.2e−08"),
    ],
)
def test_ticks_are_round_and_differ(low, high, labels):
    shares, found = zip(*round_ticks(low, high, 4), strict=True)
    assert " ".join(found) == labels
    values = [float(label.replace("−", "-")) for label in found]
    np.testing.assert_allclose(low + np.array(shares) * (high - low), values, atol=1e-9 * high)
