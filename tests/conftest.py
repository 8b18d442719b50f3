import os
from pathlib import Path

import pytest
import torch

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def real_data():
    if "SCENELIFT_TEST_DATA" not in os.environ:
        pytest.skip("needs real scans in SCENELIFT_TEST_DATA; the other tests use generated rooms")
    return Path(os.environ["SCENELIFT_TEST_DATA"]).resolve()
