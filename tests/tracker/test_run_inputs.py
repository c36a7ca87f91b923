import argparse
import dataclasses
import enum
import platform
from pathlib import Path

import numpy
import pydantic
import pytest
from omegaconf import OmegaConf
from project import refused

EXPECTED = {"lr": 1e-4, "net": {"sizes": [64, 64]}, "out": "runs"}


class Folder(enum.Enum):
    RUNS = "runs"


@dataclasses.dataclass(slots=True)
class Net:
    sizes: tuple = (64, 64)


@dataclasses.dataclass
class Arguments:
    lr: float = 1e-4
    net: Net = dataclasses.field(default_factory=Net)
    out: Path = Path("runs")


class Settings(pydantic.BaseModel):
    lr: float = 0.0001
    net: Net = Net()
    out: Folder = Folder.RUNS


def config_of(project, config):
    return project.tracker.run(project.train("a", config=config).id).config


@pytest.mark.parametrize(
    "config",
    [
        Arguments(),
        Settings(),
        argparse.Namespace(lr=numpy.float64(1e-4), net=Net(), out="runs"),
        OmegaConf.create({"lr": 1e-4, "net": {"sizes": [64, "${.0}"]}, "out": "runs"}),
        {"lr": 1e-4, "net": {"sizes": OmegaConf.create([64, 64])}, "out": "runs"},
    ],
    ids=lambda config: type(config).__name__,
)
def test_config_objects_are_stored_as_their_settings(project, config):
    assert config_of(project, config) == EXPECTED


def test_secrets_in_config_objects_stay_out(project, monkeypatch):
    class Private(pydantic.BaseModel):
        login: pydantic.SecretStr = pydantic.SecretStr("opensesame1")

    monkeypatch.setenv("SERVICE_KEY", "opensesame2")
    hydra = OmegaConf.create({"use": "${oc.env:SERVICE_KEY}", "todo": "???", "odd": "${nowhere}"})
    given = argparse.Namespace(a=Private(), b=hydra, hub_token="opensesame3", max_new_tokens=8)
    stored = config_of(project, given)
    assert "opensesame" not in str(stored)
    assert (stored["max_new_tokens"], stored["b"]["todo"]) == (8, "???")


def test_spellings_of_one_number_are_one_config_and_quoted_digits_stay_text(project):
    for spelling in ("1e-4", "1.0e-4", "0.0001"):
        file = project.write("config.yaml", text := f'lr: {spelling}\nsize: "4096"\n')
        assert config_of(project, "config.yaml") == {"lr": 0.0001, "size": "4096"}
        assert file.read_text() == text


def test_a_config_of_no_known_kind_is_refused(project):
    with refused("invalid_config"):
        project.tracker.start_run("a", env="grid", config=[1, 2])


def test_a_python_run_is_measured_and_has_a_receipt_where_a_fed_run_is_reported(project):
    own, fed = project.train("a", seed=numpy.int64(3)), project.tracker.create_run("b", env="grid")
    own, fed = project.tracker.read(lambda view: [view.facts.get(r.id).body for r in (own, fed)])
    versions = own["receipt"]["library_versions"]
    assert (versions["python"], versions["numpy"]) == (platform.python_version(), numpy.__version__)
    assert own["receipt"]["seed_policy"].startswith("seed 3")
    assert (own["evidence"], fed["evidence"], fed["receipt"]) == ("measured", "reported", None)
