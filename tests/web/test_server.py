import http.client
import json
import signal
import socket
import subprocess
from contextlib import closing
from urllib.parse import urlencode, urlsplit

import pytest
from project import GRID, RLTRACK, Project
from seeds import add_run
from showcase import served
from study_lab import Lab

from rltrack.records.record import short

pytestmark = pytest.mark.heavy
ROUTES = ["/", "/views/status", "/traces", "/revision", "/plotly.js"]


def ask(url, path, method="GET", host=None, **parameters):
    address = urlsplit(url)
    query = urlencode({"token": address.query.removeprefix("token=")} | parameters)
    with closing(http.client.HTTPConnection(address.netloc)) as connection:
        connection.request(method, f"{path}?{query}", headers={"Host": host or address.netloc})
        response = connection.getresponse()
        return response.status, response.read().decode()


@pytest.fixture
def url(project):
    with served(project) as server:
        yield server.url


def test_it_answers_only_reads_with_its_token_and_under_a_loopback_name(url):
    for route in ROUTES:
        assert ask(url, route)[0] == ask(url, route, host="localhost:9")[0] == 200
        assert [ask(url, route, token=token)[0] for token in ("", "wrong", "é")] == [403] * 3
        assert ask(url, route, host="rebound.invalid")[0] == 400
        assert ask(url, route, "POST")[0] == 405


def test_it_serves_nothing_else_from_disk(project, url):
    project.train("a")
    for path in ("/rewards.py", "/../rewards.py", "/views/..%2Frewards.py", "/static/page.js"):
        assert ask(url, path)[0] == 404
    assert "no view" in ask(url, "/views/parts")[1]
    assert "invalid_link" in ask(url, "/views/record", id="a.pt")[1]
    assert "not a record's id" in json.loads(ask(url, "/traces", run="a.pt")[1])["error"]


def test_a_bad_link_or_filter_is_explained_in_the_page(url):
    assert "invalid_field" in ask(url, "/views/runs", where="colour=red")[1]
    assert "invalid_link" in ask(url, "/views/runs", offset="nan")[1]
    assert "not_found" in ask(url, "/views/record", id=f"run-{0:012}")[1]


def test_the_run_table_has_pages_and_finds_a_bare_name(project, url):
    with project.tracker.batch():
        for number in range(101):
            project.tracker.create_run(f"try {number}", env="grid")
    first, second = (ask(url, "/views/runs", offset=offset)[1] for offset in (0, 100))
    assert (first.count("Choose try"), second.count("Choose try")) == (100, 1)
    assert "offset=100" in first and "Next" not in second
    assert ask(url, "/views/runs", where="y 10")[1].count("Choose try") == 2


def test_a_name_is_found_even_if_it_looks_like_a_condition_or_a_pattern(project, url):
    for name in ("lr=0.1", "net[1]", "net1", 'the "best" one'):
        project.tracker.create_run(name, env="grid")
    for typed in ("lr=0.1", "net[1]", '"best" one', "name=net1"):
        assert ask(url, "/views/runs", where=typed)[1].count('aria-label="Choose') == 1, typed


def test_a_fault_of_ours_is_told_in_the_page(url, monkeypatch):
    monkeypatch.delenv("RLTRACK_DEBUG")
    monkeypatch.setattr("rltrack.tracker.staleness.status", lambda *given: 1 / 0)
    monkeypatch.setattr("rltrack.tracker.traces.traces", lambda *given, **options: 1 / 0)
    assert "internal_error" in ask(url, "/views/status")[1]
    assert "ZeroDivisionError" in json.loads(ask(url, "/traces")[1])["error"]


def test_each_environment_is_ranked_apart(project, url):
    project.write("envs/cliff.json", GRID | {"name": "cliff"})
    project.train("a", 0.9)
    project.train("b", 0.5, env="envs/cliff.json")
    assert ask(url, "/views/leaderboards")[1].count('class="rank">1<') == 2


def test_environments_beyond_the_limit_are_counted(project, url, monkeypatch):
    monkeypatch.setattr("rltrack.web.views._MOST_BOARDS", 1)
    project.write("envs/cliff.json", GRID | {"name": "cliff"})
    project.train("a", 0.9)
    project.train("b", 0.5, env="envs/cliff.json")
    assert "And 1 more environment" in ask(url, "/views/leaderboards")[1]


def test_the_graph_follows_an_edit_though_the_store_has_not_moved(project, url):
    project.train("a")
    assert ask(url, "/views/graph")[1].count(">stale<") == 0
    project.write("rewards.py", "changed = True\n")
    assert ask(url, "/views/graph")[1].count(">stale<") == 3


def test_a_version_whose_spec_is_gone_is_still_listed(project, url):
    project.train("a")
    (project.root / "envs/grid.json").unlink()
    assert "changed: envs/grid.json" in ask(url, "/views/status")[1]


def test_it_moves_to_a_free_port_if_the_usual_one_is_taken(project, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setattr("rltrack.web.server._USUAL_PORT", taken.getsockname()[1])
        with served(project, port=None) as server:
            assert server.port != taken.getsockname()[1]
            assert ask(server.url, "/")[0] == 200


def test_a_study_shows_its_verdicts_and_its_budget(tmp_path):
    lab = Lab.start(tmp_path / "lab")
    lab.evidence("baseline")
    lab.decided("better", (0.8, 0.85, 0.9))
    lab.propose("shaping", hypothesis="<i>Pay for safe steps")
    with served(lab) as server:
        page = ask(server.url, "/views/studies")[1]
    for text in (">accepted<", "+0.35", "Wall seconds", "&lt;i&gt;Pay", "validate"):
        assert text in page


def test_control_characters_are_spelled_out(project, url):
    run = add_run(project.tracker, "a\u202eb", [1])
    assert r"a\u202eb" in ask(url, "/views/record", id=short(run))[1]


def test_a_taken_port_and_a_missing_store_are_refused(project, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        error = project.error("ui", "--port", taken.getsockname()[1], status=2)
    assert error["code"] == "port_unavailable"
    Project(tmp_path).git("init", "-q")
    assert Project(tmp_path).error("ui", "--port", 0, status=2)["code"] == "not_initialized"


def test_the_command_prints_its_address_writes_nothing_and_stops_on_ctrl_c(project):
    before, pipes = project.tip(), dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    command = [RLTRACK, "ui", "--port", "0", "--json"]
    with subprocess.Popen(command, cwd=project.root, **pipes) as process:
        try:
            url = json.loads(process.stdout.readline())["data"]["url"]
            assert url.startswith("http://127.0.0.1:")
            assert "Nothing is stale" in ask(url, "/views/status")[1]
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.communicate(), process.returncode) == ((b"", b""), 0)
    assert project.tip() == before
