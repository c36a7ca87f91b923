import shutil

import pytest
from showcase import BROWSER_IS_REQUIRED, HOSTILE, chromium, showcase


@pytest.fixture(scope="module")
def browser():
    if shutil.which("chromium") is None:
        stop = pytest.fail if BROWSER_IS_REQUIRED else pytest.skip
        stop("chromium is not on PATH; on Debian, `apt-get install chromium`")
    with chromium() as opened:
        yield opened


@pytest.fixture(scope="session")
def full(tmp_path_factory):
    """For reading only. All its names end in markup."""
    return showcase(tmp_path_factory.mktemp("web") / "project", HOSTILE)
