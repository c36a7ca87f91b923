import os

import pytest
from hypothesis import HealthCheck, settings
from project import RLTRACK, Project

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_home(tmp_path_factory):
    """Nothing of the developer's git settings reaches a test."""
    config = tmp_path_factory.mktemp("home") / ".gitconfig"
    config.write_text("[user]\nname = Test\nemail = test@example.invalid\n")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("GIT_", "RLTRACK_"))]:
            patch.delenv(name)
        patch.setenv("GIT_CONFIG_GLOBAL", str(config))
        patch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        patch.setenv("RLTRACK_DEBUG", "1")
        patch.setenv("PATH", os.environ["PATH"] + os.pathsep + os.path.dirname(RLTRACK))
        yield


@pytest.fixture
def project(tmp_path):
    return Project.create(tmp_path / "project")
