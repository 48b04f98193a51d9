"""Finding one's way through the page: on a screen, on a phone, by keyboard and on paper."""

import re

import numpy as np
import pytest

import hzlib
from hzlib.report.page import Page
from hzlib.report.write import write_report
from hzlib.store.results import Result, describe, failure

pytestmark = pytest.mark.slow
expect = pytest.importorskip("playwright.sync_api").expect
# What a sheet of A4 has between its margins, in CSS pixels.
A4_WIDTH = 703


def test_training_says_where_it_began_what_it_changed_and_what_was_kept(report):
    section = report.tab.locator("#training")
    expect(section).to_contain_text("began from the pretrained model that hzlib ships and made 90")
    expect(section).to_contain_text("raised the model's energy by 0.12%, in the mean over 12")
    expect(section).to_contain_text("were not kept")
    expect(section).to_contain_text("train/step-90")
    assert section.locator("figure:visible").count() == 1
    section.get_by_text("More curves").click()
    assert report.figure("training", "Energy per site").locator(".point").count() == 30
    section.get_by_text("More curves").click()


def test_a_mailed_page_gives_its_data(report):
    for name in "summary.csv", "results.h5":
        assert report.download(report.tab, name) == (report.folder / name).read_bytes()
    assert report.tab.locator("a:not([href^='#'])").count() == 0


def test_columns_and_warnings_are_explained(report):
    summary = report.tab.locator("#summary")
    summary.get_by_role("button", name="relative_gap").focus()
    expect(summary.locator(".meaning")).to_contain_text("(energy − reference) / |reference|")
    summary.get_by_label("All columns").check()
    expect(summary.locator("dl")).to_contain_text("bitstring_cutThe cut of that assignment.")
    summary.get_by_label("All columns").uncheck()
    warning = report.system("stuck").locator(".warning")
    expect(warning).to_contain_text("may be a local minimum")
    expect(warning).to_contain_text(re.compile("finetune.seconds, or --seconds.*It was 7.5"))


def test_the_view_the_order_and_the_tags_stay_on_a_phone(report):
    tab = report.tab
    tab.set_viewport_size({"width": 390, "height": 700})
    table, heading = (
        tab.locator("#summary .scroll"),
        tab.locator("#summary").get_by_role("button", name="seconds"),
    )
    heading.scroll_into_view_if_needed()
    scrolled = table.evaluate("table => table.scrollLeft")
    heading.click()
    assert table.evaluate("table => table.scrollLeft") == scrolled > 300
    expect(heading).to_be_focused()
    tag = table.locator("td a").first.bounding_box()
    assert 0 <= tag["x"] < tag["x"] + tag["width"] < 200
    report.settle()
    assert tab.evaluate("document.documentElement.scrollWidth") <= 390

    order = report.column("tag")
    table.locator("td a").first.scroll_into_view_if_needed()
    at_table = tab.evaluate("scrollY")
    table.locator("td a").first.click()
    report.shows(order[0])
    following = tab.get_by_role("button", name="next →")
    place, box = report.point_at(following), following.bounding_box()
    for tag in order[1:5]:
        tab.mouse.click(*place)
        report.shows(tag)
        assert following.bounding_box() == box
    expect(following).to_be_focused()
    for tag in order[3::-1]:
        tab.go_back()
        report.shows(tag)
        assert following.bounding_box() == box
    tab.go_back()
    report.until("y => Math.abs(scrollY - y) < 2", at_table)
    assert report.column("tag") == order
    assert table.evaluate("table => table.scrollLeft") == scrolled


def test_sections_are_linked_and_controls_keep_the_focus(report):
    tab = report.tab
    names = "Warnings Summary Sweeps Magnetisation Thermodynamics Dynamics Training System Settings"
    assert tab.locator("nav a").all_text_contents() == names.split()
    tab.locator("nav").get_by_text("Sweeps").click()
    expect(tab.locator("#sweeps h2")).to_be_in_viewport()
    expect(tab.locator("nav")).to_be_in_viewport()
    last = tab.locator("#summary").get_by_role("button", name="Last")
    for control, key in (tab.get_by_label("Sweep"), "Home"), (last, "Enter"), (last, "Enter"):
        control.focus()
        tab.keyboard.press(key)
        expect(control).to_be_focused()
    assert report.column("tag") and tab.locator("#summary .controls").last.inner_text().endswith(
        f"21 to {len(report.results)} of {len(report.results)}"
    )
    tab.locator("#summary").get_by_role("button", name="First").click()


def test_the_dark_theme_follows_the_system_and_saved_figures_stay_light(report):
    tab = report.tab
    report.system("lone")
    figure = report.figure("system", "Spins")
    tab.emulate_media(color_scheme="dark")
    expect(tab.locator("body")).to_have_css("background-color", "rgb(20, 24, 29)")
    expect(figure.locator(".xtitle")).to_have_css("fill", "rgb(228, 232, 237)")
    assert b"rgb(228, 232, 237)" not in report.download(figure, "SVG")
    tab.get_by_role("button", name="Light theme").click()
    expect(figure.locator(".xtitle")).to_have_css("fill", "rgb(29, 35, 43)")
    tab.emulate_media(color_scheme="light")


def test_on_a4_tables_are_whole_and_titles_stay_with_their_figures(report):
    tab = report.tab
    report.system("kagome")
    tab.get_by_label("All columns").check()
    names = tab.locator("#summary .scroll th").all_text_contents()
    tab.set_viewport_size({"width": A4_WIDTH, "height": 1000})
    tab.emulate_media(media="print")
    tab.evaluate("dispatchEvent(new Event('beforeprint'))")
    tables = tab.locator("#summary table:visible")
    assert set(tables.locator("th").all_text_contents()) == set(names)
    assert tables.locator("tbody tr").count() == tables.count() * len(report.results)
    outside = """parts => parts.filter(part => part.getBoundingClientRect().right > innerWidth
        || part.scrollWidth > part.clientWidth + 1).map(part => part.textContent)"""
    assert tab.locator(".printed td, figure, dd").evaluate_all(outside) == []
    assert tab.locator("figure").count() == tab.locator("figure .js-plotly-plot").count()
    expect(tab.locator("figure").last).to_have_css("break-inside", "avoid")
    tab.evaluate("dispatchEvent(new Event('afterprint'))")
    tab.emulate_media(media="screen")
    assert tab.locator(".printed table").count() == 0
    tab.get_by_label("All columns").uncheck()


def test_5000_systems_sort_filter_and_page_in_a_small_document(opened, tmp_path):
    dimer = hzlib.hamiltonian("chain:2")
    energies = np.random.default_rng(0).permutation(5000) - 2500.5
    page = Page([dimer] * 5000, None)
    for row, energy in enumerate(energies):
        described = describe(dimer) | {"tag": f"run {row}", "energy": energy}
        page.add(failure(dimer, "It broke.") if row % 500 == 1 else Result(described))
    page.write(tmp_path / "index.html", settings={})
    report, kept = opened(tmp_path / "index.html"), np.sort(np.delete(energies, np.s_[1::500]))
    tab = report.tab
    for expected in kept, kept[::-1]:
        tab.get_by_role("button", name="energy").click()
        assert list(map(float, report.column("energy"))) == expected[:20].tolist()
    tab.get_by_role("button", name="Last").click()
    tab.reload()
    assert report.column("energy")[-11:] == [str(kept[0]), *[""] * 10]
    assert tab.locator("*").count() < 1000
    tab.get_by_label("Filter by tag").fill("RUN 4999")
    assert report.column("tag") == ["run 4999"]
    tab.get_by_label("Filter by tag").fill("")
    tab.get_by_text("list them all").click()
    assert report.column("converged") == ["no"] * 10
    tab.goto(f"{(tmp_path / 'index.html').as_uri()}#system-4321")
    report.shows("run 4321")
    expect(tab.locator("#system h2")).to_be_in_viewport()


def test_a_report_of_no_systems_opens(opened, tmp_path):
    write_report(tmp_path, [], settings={}, seed=0)
    assert opened(tmp_path / "index.html").tab.text_content("#counts").startswith("0 systems")
