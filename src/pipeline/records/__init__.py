"""What the stages hand to each other. There is a module for each subject, so a stage depends only on what it reads.

Lengths are metres and +z is up. Cameras have OpenCV axes (x right, y down, z forward), and pixel
centres lie on whole numbers. N counts a scan's vertices, P the points sampled from it, K the classes.
"""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
