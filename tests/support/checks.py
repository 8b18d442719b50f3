import numpy as np

from pipeline.lifting.images import open_image
from pipeline.lifting.projection import link_points
from pipeline.records.views import UV_STEPS
from pipeline.settings.preparation import ProjectionSettings


def colour_error(scan, views):
    """The median difference between points' colours and their pixels'. In a generated room it is 3, or 7 with a
    focal length that is 15% off."""
    links = link_points(scan.xyz, views, ProjectionSettings())
    point, errors = np.repeat(np.arange(len(scan.xyz)), links.count), []
    for index, view in enumerate(views):
        image, mine = np.asarray(open_image(view.image)).astype(int), links.view == index
        column, row = (links.uv[mine] / (UV_STEPS + 1) * image.shape[1::-1]).astype(int).T
        errors.append(np.abs(image[row, column] - scan.rgb[point[mine]]).mean(1))
    assert (links.count > 0).mean() > 0.15
    return np.median(np.concatenate(errors))
