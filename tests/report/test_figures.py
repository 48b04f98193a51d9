"""What the figures show, and what is saved from them."""

import struct

import numpy as np
import pytest

from tests.report.browser import HOSTILE, numbers

pytestmark = pytest.mark.slow
expect = pytest.importorskip("playwright.sync_api").expect


def test_the_kagome_torus_has_24_equal_bonds_each_with_its_value(report):
    report.system("kagome")
    figure = report.figure("system", "Bond correlations")
    assert figure.locator(".annotation-text").all_text_contents() == ["−0.227"] * 24
    looks = figure.locator(".scatterlayer .js-line").evaluate_all(
        "lines => lines.map(line => [line.getAttribute('style'), line.getTotalLength()])"
    )
    styles, lengths = zip(*looks, strict=True)
    assert len(styles) == 24 and len(set(styles)) == 1 and np.ptp(lengths) < 0.1
    exact = -5.444875217 / 24
    assert numbers(report.table(figure), "correlation") == pytest.approx([exact] * 24, abs=1e-5)


def test_the_distance_from_the_reference_ends_at_the_exact_result(report):
    system, result = report.system("square"), report.results["square"]
    figure = report.figure("system", "Distance from the reference")
    rows = [row for row in report.table(figure) if row["bond_dimension"]]
    assert abs(float(rows[-1]["relative_gap"])) < 1e-8
    assert int(rows[-1]["bond_dimension"]) == result.row["bond_dimension"]
    assert figure.locator(".scatterlayer .point").count() == len(rows)
    expect(system).to_contain_text("-11.2284832 (exact), from VarBench, given to 9 digits")
    expect(system).to_contain_text("Its digits resolve nothing below 4e-9")
    # A logarithmic axis has no place for an energy that equals the reference, yet it is drawn.
    report.system("dimer")
    figure = report.figure("system", "Distance from the reference")
    assert numbers(report.table(figure), "relative_gap") == pytest.approx([2 / 3, 0])
    assert figure.locator(".scatterlayer .point").count() == 2


def test_a_heat_map_is_saved_with_its_title_axes_and_data(report):
    report.system("square")
    figure, arrays = report.figure("system", "Structure factor"), report.results["square"].arrays
    _, texts = report.drawing(figure)
    assert {"Structure factorsquare", "qx / π", "qy / π", "S(q)", "−2", "2"} <= set(texts)
    image = report.download(figure, "PNG")
    assert image.startswith(b"\x89PNG") and min(struct.unpack(">II", image[16:24])) >= 1500
    rows = report.table(figure)
    saved = np.transpose([numbers(rows, name) for name in ("qx/pi", "qy/pi", "structure_factor")])
    q, values = arrays["structure_factor/wavevectors"], arrays["structure_factor/values"]
    np.testing.assert_allclose(saved, np.column_stack([q / np.pi, values.sum(1)]), atol=1e-9)


def test_the_pointer_and_the_table_give_each_correlation(report):
    report.system("ring")
    figure = report.figure("system", "Correlations")
    exact = report.results["ring"].arrays["correlations"]
    (frame := figure.locator(".nsewdrag")).scroll_into_view_if_needed()
    box = frame.bounding_box()
    report.tab.mouse.move(box["x"] + box["width"] * 5.5 / 8, box["y"] + 9, steps=2)
    shown = f"i = 5j = 0{np.trace(exact[5, 0]):.6g}"
    expect(figure.locator(".hovertext")).to_contain_text(shown)
    figure.get_by_label("Show").select_option("zz")
    for row in (rows := report.table(figure)):
        value = exact[int(row["i"]), int(row["j"]), 2, 2]
        assert float(row["correlation"]) == pytest.approx(value, abs=1e-9)
    assert len(rows) == 8 * 7


def test_a_saved_curve_has_its_legend_and_the_readers_zoom(report):
    report.tab.get_by_label("Sweep").select_option(index=0)
    figure = report.figure("sweeps", "Energy per site")
    assert {"size = 4", "size = 6", "h", "E / N", "4"} <= set(report.drawing(figure)[1])
    x, y = report.point_at(figure.locator(".nsewdrag"))
    report.tab.mouse.down()
    report.tab.mouse.move(x - 90, y, steps=3)
    report.tab.mouse.up()
    assert "4" not in report.drawing(figure)[1]
    assert figure.locator(".modebar-btn").count() == 5
    figure.get_by_label("Reset axes").click()


def test_points_that_cover_each_other_can_both_be_opened(report):
    report.tab.get_by_label("Sweep").select_option(index=0)
    figure = report.figure("sweeps", "Energy per site")
    # Saturated rings have one energy per site, whatever their size.
    report.click_last_point(figure)
    tags = [f"chain_periodic_size={size}_h=4" for size in (4, 6)]
    expect(figure.locator(".links a")).to_have_count(2)
    assert sorted(figure.locator(".links a").all_text_contents()) == tags
    figure.get_by_role("link", name=tags[0]).click()
    report.shows(tags[0])
    report.click_last_point(report.figure("sweeps", "Total spin squared"))
    report.shows(tags[1])


def test_the_fidelity_susceptibility_stands_at_midpoints_and_is_marked_where_withheld(report):
    report.tab.get_by_label("Sweep").select_option(index=0)
    figure = report.figure("sweeps", "Fidelity susceptibility")
    rows = report.table(figure)
    assert numbers(rows, "h") == [0.15, 1.6, 3.5] * 2
    assert [("withheld" in row["note"]) for row in rows] == [False, True, False] * 2
    assert "withheld" in figure.locator(".legendtext").all_text_contents()
    report.point_at(figure.locator(".xy2 .point").first)
    expect(figure.locator(".hoverlayer")).to_contain_text("orthogonal")
    report.tab.locator("#sweeps").get_by_label("Against").select_option("size")
    figure = report.figure("sweeps", "Fidelity susceptibility")
    names = figure.locator(".legendtext").all_text_contents()
    assert names == ["h = 0.15", "h = 1.6", "h = 3.5", "withheld"]


def test_disorder_averages_are_drawn_with_their_standard_errors(report):
    report.tab.get_by_label("Sweep").select_option(index=1)
    figure = report.figure("sweeps", "Fidelity susceptibility")
    rows = [one.row for tag, one in report.results.items() if "tfi" in tag and "h=0.6" in tag]
    first, second = (row["fidelity_susceptibility"] for row in rows)
    (point,) = report.table(figure)
    assert float(point["h"]) == 0.5 and figure.locator(".yerror").count() == 1
    assert float(point["fidelity_susceptibility"]) == pytest.approx((first + second) / 2)
    assert float(point["fidelity_susceptibility_error"]) == pytest.approx(abs(first - second) / 2)
    assert report.column("systems", "sweeps") == ["2", "2"]


def test_levels_stand_at_their_distance_from_the_ground_state(report):
    report.system("ring")
    rows = report.table(report.figure("system", "Levels"))
    # The ring of 8 has a singlet, a triplet and a singlet.
    assert sorted(numbers(rows, "excitation")) == pytest.approx([0, 0.522674, 0.951465], abs=1e-5)


def test_each_total_spin_has_its_curve_of_excitations_along_a_sweep(report):
    report.tab.get_by_label("Sweep").select_option(index=4)
    rows = report.table(report.figure("sweeps", "Excitations by sector"))
    assert [row["curve"] for row in rows] == ["S = 0"] * 2 + ["S = 1"] * 2
    # The ring of 4 is two pairs of opposite spins, each a singlet or a triplet.
    assert numbers(rows, "excitation") == pytest.approx([1.6, 1.2, 1, 1], abs=1e-6)


def test_the_extrapolation_runs_through_its_points_to_zero(report):
    report.system("extrapolated")
    figure = report.figure("system", "Extrapolation")
    fit = [row for row in report.table(figure) if row["curve"] == "fit"]
    assert (numbers(fit, "variance"), numbers(fit, "energy")) == ([0, 0.4], [-10, -9.6])
    expect(figure).to_contain_text("E → -10.000 ± 0.030")


def test_a_familys_curves_are_broken_where_its_branch_changes(report):
    report.tab.get_by_label("Sweep").select_option(index=3)
    figure = report.figure("sweeps", "Fidelity susceptibility")
    assert numbers(report.table(figure), "J2") == [0.4, 0.5, 0.6, 0.7]
    assert figure.locator(".scatterlayer .js-line").count() == 2
    assert figure.locator(".legendtext").all_text_contents() == ["branch changes"]
    rows = report.table(report.figure("sweeps", "Peak of the structure factor"))
    assert numbers(rows, "structure_peak") == [0.4, 0.5, 0.6, 0.7]
    assert report.figure("sweeps", "Derivative of the energy").locator(".yerror").count() >= 4


def test_magnetisation_is_a_staircase_for_each_system(report):
    rows = report.table(report.figure("magnetisation", "Magnetisation curve"))
    square = [row for row in rows if row["curve"].endswith("4")]
    assert numbers(square, "fields") == pytest.approx([0, 1, 2, 2.2])
    assert numbers(square, "magnetisation") == [0, 0.25, 0.5, 0.5] and len(rows) == 4 + 6


def test_measured_points_are_drawn_over_the_fitted_curve(report):
    figure = report.figure("thermal", "χT")
    rows = report.table(figure)
    measured, fitted = (
        numbers([row for row in rows if row["curve"] == name], "chi_t")
        for name in ("measured", "calculated")
    )
    assert len(measured) == 12 and fitted == pytest.approx(measured, abs=1e-3)
    assert figure.locator(".xtitle").text_content() == "temperature T (K)"
    assert float(report.column("fit_J", "thermal")[0].split(" ± ")[0]) == pytest.approx(50, 0.01)


def test_the_spectrum_at_pi_peaks_at_the_triplet(report):
    rows = report.table(report.figure("dynamics", "Dynamical structure factor"))
    peak = max(rows, key=lambda row: float(row["structure_factor"]))
    assert len(rows) == 5 * 81 and float(peak["q/pi"]) == 1
    assert float(peak["omega"]) == pytest.approx(0.522674, abs=0.026)
    assert report.figure("dynamics", "Spectra").locator(".legendtext").count() == 5


def test_a_projected_state_has_errors_and_its_optimisation(report):
    system = report.system("projected")
    expect(system.locator(".answer")).to_contain_text("E = -2.795 ± 0.012")
    expect(system.locator("dl")).to_contain_text("mc_energy-2.80 ± 0.25")
    figure = report.figure("system", "Energy of the projected state")
    assert figure.locator(".yerror").count() == 10
    assert "plain tree" in figure.locator(".legendtext").all_text_contents()
    rows = report.table(report.figure("system", "Bond correlations"))
    assert numbers(rows, "correlation_error") == [0.03] * 6


@pytest.mark.parametrize(
    ("tag", "words"),
    [
        ("failed", "It broke."),
        ("maxcut", "The best cut found is 4."),
        ("cube", "The plane is q_z"),
        ("lone", "E = -0.5 for 1 spin"),
    ],
)
def test_every_kind_of_system_is_drawn(report, tag, words):
    system = report.system(tag)
    expect(system).to_contain_text(words)
    report.settle()
    assert system.locator("figure").count() == system.locator(".js-plotly-plot").count()
    assert (system.locator("figure").count() == 0) == (tag == "failed")
    assert not any(word in system.inner_html() for word in ("NaN", "undefined", "Infinity"))


def test_users_text_stays_text_in_tables_figures_and_saved_files(report):
    tab = report.tab
    tab.get_by_label("Sweep").select_option(label=HOSTILE[1])
    assert set(HOSTILE) <= set(tab.locator("#warnings p:first-child").all_text_contents())
    assert report.column("system", "sweeps") == report.column(HOSTILE[0], "sweeps") == HOSTILE
    figure = report.figure("sweeps", "Energy per site")
    assert report.table(figure)[0].keys() >= {HOSTILE[0]}
    assert {row[HOSTILE[0]] for row in report.table(figure)} == {*HOSTILE, "'=1+1"} - {"=1+1"}
    tab.locator("#sweeps").get_by_label("Against").select_option("__proto__")
    figure = report.figure("sweeps", "Energy per site")
    names = [f"{HOSTILE[0]} = {text}" for text in HOSTILE]
    root, texts = report.drawing(figure)
    assert {*names, f"E / N ({HOSTILE[1]})", f"Energy per site{HOSTILE[1]}"} <= set(texts)
    assert not [one for tag in ("a", "script", "img") for one in root.findall(f".//{{*}}{tag}")]
    report.point_at(figure.locator(".scatterlayer .point").last)
    expect(figure.locator(".hoverlayer")).to_contain_text('href="x">%{y}</a><br>')
    assert tab.locator("img, svg a, main script").count() == 0
