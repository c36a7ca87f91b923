"""Time the page on 10,000 runs and a million points: python tests/benchmarks/page.py"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy

sys.path.insert(0, str(Path(__file__).parents[1]))
from project import RLTRACK, Project
from seeds import add_run
from showcase import chromium

from rltrack.records.record import short

RUNS, POINTS, SPIKE = 10_000, 1_000_000, 777_777


def fill(project):
    with project.tracker.batch():
        for number in range(RUNS):
            config = {f"p{n}": n for n in range(20)} | {"lr": number // 10}
            options = {"group": f"g{number // 10}", "seed": number % 10, "config": config}
            add_run(project.tracker, f"r{number}", [0, number % 977], **options)
    values = numpy.random.default_rng(0).normal(size=POINTS)
    values[SPIKE] = 100
    with project.tracker.start_run("long", env="grid") as run:
        run.log_columns({"return": values}, steps=range(POINTS))


def timed(browser, label, address):
    """From an empty cache, until the view is drawn and painted."""
    page = browser.new_page()
    page.goto(address, wait_until="commit")
    page.wait_for_function("() => document.querySelector('main')?.ariaBusy === 'false'")
    painted = "new Promise(done => requestAnimationFrame(() => done(performance.now())))"
    print(f"{label}: {page.evaluate(painted) / 1000:.2f} s")
    return page


def measure(project, browser, url):
    project.git("restore", "rewards.py")
    timed(browser, "status, the server's first page", url).close()
    for view in ("runs", "runs?where=config.lr>500&sort=-metrics.return.max", "graph"):
        timed(browser, view, f"{url}#/{view}").close()
    link = f"{url}#/curves?run={short(project.tracker.run('long').id)}"
    with timed(browser, f"a curve of {POINTS:,} points, with starting Plotly", link) as page:
        sketched = page.evaluate("performance.getEntriesByName('sketched')[0].startTime")
        print(f"  its line, without axes: {sketched / 1000:.2f} s")
        assert SPIKE in page.locator(".chart").evaluate("chart => chart.data[0].x")
        page.evaluate("location.hash = '#/status'")
        page.wait_for_selector(".verdict")
        began = time.perf_counter()
        page.goto(link)
        page.wait_for_selector("#curves[aria-busy=false]")
        print(f"  again, once Plotly has started: {time.perf_counter() - began:.2f} s")
    project.write("rewards.py", "changed = True\n")
    timed(browser, "status, with every run stale", url).close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        project = Project.create(folder)
        fill(project)
        command = [RLTRACK, "ui", "--port", "0", "--json"]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as server:
            try:
                with chromium() as browser:
                    measure(project, browser, json.loads(server.stdout.readline())["data"]["url"])
            finally:
                server.terminate()
        began = time.perf_counter()
        print(project.installed("report", "--out", "report.html", check=True).stdout, end="")
        print(f"report: {time.perf_counter() - began:.1f} s")
