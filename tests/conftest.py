import logging
import os
from pathlib import Path

import pytest
import torch

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def plain_logging():
    """A command that ran in an earlier test has taken over the package's logger."""
    logger = logging.getLogger("pipeline")
    logger.handlers, logger.propagate = [], True


@pytest.fixture(scope="session")
def real_data():
    if "SCENELIFT_TEST_DATA" not in os.environ:
        pytest.skip("needs real scans in SCENELIFT_TEST_DATA; the other tests use generated rooms")
    return Path(os.environ["SCENELIFT_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def rooms():
    """Three rooms to write into a dataset's layout: real kitchen scans where they are at hand, else generated ones."""
    from support.rooms import generated_room, kitchen

    data = os.environ.get("SCENELIFT_TEST_DATA")
    return [kitchen(Path(data).resolve(), number) if data else generated_room(number) for number in range(3)]


@pytest.fixture
def room():
    from support.rooms import generated_room

    return generated_room(0)


def pytest_report_header():
    data = os.environ.get("SCENELIFT_TEST_DATA")
    return f"real scans: {data}" if data else "SCENELIFT_TEST_DATA is not set, so the tests use generated rooms"
