"""The page and the report, in a real browser. Any console error or outside request fails a test."""

import math
import re
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect
from project import REWARDS, Project
from seeds import add_group
from showcase import HOSTILE, served

from rltrack.records.record import short
from rltrack.web import write_report
from rltrack.web.views import MENU

pytestmark = pytest.mark.heavy
PATIENCE_MS = 120_000
expect.set_options(timeout=PATIENCE_MS)
EXPECTED = {
    "status": ["3 results are stale", "grid@1 changed: rewards.py", f"old{HOSTILE}"],
    "runs": [f"ppo-1{HOSTILE}", "best (max)", "best (min)"],
    "curves": ["mean and range of 3 seeds", "different environments"],
    "graph": ["grid@1", "model-0.70.pt"],
    "lineage": ["The gap is widening", "+0.21", f"third{HOSTILE}"],
    "leaderboards": [
        "model-0.90.pt",
        "Not ranked",
        "a pass is at least 0.8",
        f"trained on sim{HOSTILE}@1",
    ],
    "sweeps": [f"Winner: rates{HOSTILE}-arm-2"],
    "transfers": [f"target: robot{HOSTILE}@1", "+0.3591"],
    "budgets": ["3 of 4 spent", "0 of 1.5 spent", f"q1{HOSTILE}"],
    "studies": ["draft blocked", "night/baseline", "rltrack study plan night"],
}


@pytest.fixture(params=["server", "report"])
def medium(request):
    return request.param


@pytest.fixture
def visit(browser, tmp_path):
    faults = []

    def open_page(project, link="", medium="server", **options):
        if medium == "report":
            address = f"file://{write_report(project.tracker, tmp_path / 'report.html').path}"
        else:
            address = stack.enter_context(served(project)).url
        page = stack.enter_context(browser.new_page(**options))
        page.set_default_timeout(PATIENCE_MS)
        own = (address.partition("?")[0], "data:")
        page.on("console", lambda said: faults.append(said.text))
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("request", lambda asked: asked.url.startswith(own) or faults.append(asked.url))
        page.goto(address + link)
        return settled(page)

    with ExitStack() as stack:
        yield open_page
        assert faults == []


def settled(page):
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    return page


def choose(page, view):
    link = page.get_by_role("navigation", name="Views").get_by_text(view.capitalize())
    link.click()
    expect(link).to_have_attribute("aria-current", "page")
    return settled(page)


def drawn(page):
    return settled(page).locator(".chart").evaluate("chart => chart.data")


def test_every_view_opens_and_names_stay_text(visit, full, medium):
    page = visit(full, medium=medium)
    assert page.locator("h1").inner_text() == "3 results are stale"
    assert EXPECTED.keys() == MENU.keys()
    for view, texts in EXPECTED.items():
        shown = choose(page, view).locator("main").text_content()
        assert [text for text in texts if text not in shown] == [], view
        assert page.locator("img, main script").count() == 0
    choose(page, "status").get_by_role("link", name=f"old{HOSTILE}").first.click()
    expect(page.locator(".note pre")).to_have_text(f"A first try. {HOSTILE}")
    choose(page, "curves").get_by_label("Metric").select_option(f"loss{HOSTILE}")
    expect(page.locator(".ytitle")).to_have_text(f"loss{HOSTILE}")


def test_plotly_is_asked_for_while_the_points_are_on_their_way(visit, full):
    page, held = visit(full, "#/runs"), []
    assert page.evaluate("typeof Plotly") == "undefined"
    page.route("**/traces?*", lambda route: held.append(route))
    with page.expect_request("**/plotly.js?*"), page.expect_request("**/traces?*"):
        page.get_by_role("navigation", name="Views").get_by_text("Curves").click()
    page.wait_for_function("() => globalThis.Plotly")
    held[0].continue_()
    assert drawn(page)


def test_no_view_overflows_a_phone_and_the_theme_switches(visit, full):
    page = visit(full, viewport={"width": 360, "height": 700}, color_scheme="dark")
    for view in MENU:
        assert choose(page, view).evaluate("document.documentElement.scrollWidth") == 360, view
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 18, 24)")
    page.get_by_label("Switch between light and dark").click()
    page.reload()
    expect(settled(page).locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")


def test_every_empty_view_says_what_to_do(visit, tmp_path):
    project = Project(tmp_path)
    project.git("init", "-q")
    project.tracker.init()
    page = visit(project)
    for view in MENU:
        assert re.match(r"rltrack |run\.", choose(page, view).inner_text(".empty > code")), view


def test_the_run_table_filters_sorts_and_keeps_that_in_its_link(visit, project, medium):
    for name, best, rate in (("slow", 9, 0.1), ("fast", 10, 0.2), ("faster", math.nan, 0.3)):
        with project.tracker.start_run(name, env="grid", config={"lr": rate, "gamma": 1}) as run:
            run.log_columns({"return": [1, best, 2]}, steps=range(3))
    page = visit(project, "#/runs", medium)
    names = page.locator("#runs tbody tr:visible th")
    assert "lr" in page.inner_text("thead") and "gamma" not in page.inner_text("thead")
    page.get_by_role("button", name="best (max)").press("Enter")
    expect(names).to_have_text(["fast", "slow", "faster"])
    page.keyboard.press("Enter")  # The focus has stayed on the heading.
    expect(names).to_have_text(["faster", "slow", "fast"])
    page.get_by_label("Filter").fill("config.lr>0.15" if medium == "server" else "fast")
    page.keyboard.press("Enter")
    expect(names).to_have_text(["faster", "fast"])
    page.reload()
    expect(names).to_have_text(["faster", "fast"])
    page.get_by_label("Choose faster").check()
    page.get_by_role("button", name="Draw curves").click()
    expect(page.locator(".legend li")).to_have_text(["faster3 points, 1 not finite"])


def test_choosing_an_environment_lights_up_what_it_would_invalidate(visit, full, medium):
    page = visit(full, "#/graph", medium)
    sim = full.tracker.invalidate(f"sim{HOSTILE}")
    page.locator(f"#{short(sim.roots[0])}").press("Enter")
    page.reload()
    lit = settled(page).locator(".node.lit").evaluate_all("nodes => nodes.map(node => node.id)")
    assert sorted(lit) == sorted(short(each.id) for each in sim.invalidated)
    page.locator(".node", has_text="grid@1").click()
    expect(page.locator("#reach")).to_have_text("A change to grid@1 would invalidate 3 results.")
    page.get_by_text("Open the record").click()
    expect(page.locator("h1")).to_have_text("grid stale")


def test_zooming_fetches_the_detail_and_smoothing_keeps_the_spike_in_sight(visit, project):
    values = [0.0] * 50_000
    values[31_234] = 99.0
    with project.tracker.start_run("long", env="grid") as run:
        run.log_columns({"loss": values, "epoch": range(0, 100_000, 2)}, steps=range(50_000))
    page = visit(project, "#/curves")
    raw, smooth = drawn(page)
    assert max(raw["y"]) == 99 and 0 < max(smooth["y"]) < 1 and len(raw["x"]) < 2003
    box = page.locator(".nsewdrag").bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.61, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.64, box["y"] + 50, steps=3)
    page.mouse.up()
    expect(page).to_have_url(re.compile("from=30.*to=3[12]"))
    page.get_by_label("Smoothing").press("Home")
    page.reload()
    (detail,) = drawn(page)
    assert detail["x"] == list(range(detail["x"][0], detail["x"][-1] + 1)) and 99 in detail["y"]
    page.get_by_label("Reset zoom").press("Enter")
    assert drawn(page)[0]["x"][-1] == 49_999
    page.get_by_label("Axis").select_option(label="epoch")
    assert drawn(page)[0]["x"][-1] == 99_998


def test_a_band_spans_a_groups_seeds(visit, project):
    add_group(project.tracker, "ppo", [1, 2, 6])
    page = visit(project, "#/curves?smooth=0")
    *_, band, mean = drawn(page)
    assert (mean["y"], band["y"]) == ([0, 3], [0, 6, 1, 0])
    page.get_by_label("Seed bands").uncheck()
    expect(page.locator(".legend b")).to_have_text(["ppo-2", "ppo-1", "ppo-0"])


def test_a_metric_on_two_axes_is_two_lines_in_seconds(visit, project):
    with project.tracker.start_run("a\nb", env="grid") as run:
        for axis in ("step", "episode"):
            run.log({"return": 1.0}, step=0, axis=axis)
    page = visit(project, "#/curves?x=@seconds")
    expect(page.locator(".legend b")).to_have_text([r"a\nb", r"a\nb (2)"])


def test_the_page_follows_a_live_run_and_the_checkout(visit, project):
    with project.tracker.start_run("live", env="grid") as run:
        run.log({"return": 1.0}, step=0)
        page = visit(project, "#/curves")
        run.log({"return": 2.0}, step=1)
        expect(page.locator(".legend")).to_contain_text("2 points")
    expect(choose(page, "status").locator("h1")).to_have_text("Nothing is stale")
    for reward in ("2.0", "3.0"):
        project.write("rewards.py", REWARDS.replace("1.0", reward))
        expect(page.locator(".patch")).to_contain_text(f"return {reward}")
    expect(page.locator("h1")).to_have_text("1 result is stale")
