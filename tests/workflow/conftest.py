import pytest
from support.own_folder import TARGET, configure, write_dataset
from support.projects import Project


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A finished run on a tiny folder dataset. Some modules have another of their own."""
    project = Project(tmp_path_factory.mktemp("finished") / 'a "quoted" café')
    write_dataset(project.folder / "data/mine")
    configure(project)
    project.run(TARGET)
    return project


@pytest.fixture
def project(finished, tmp_path):
    return finished.copied_to(tmp_path / "copy")
