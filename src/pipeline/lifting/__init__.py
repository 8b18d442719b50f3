"""From images to points: choosing views, encoding them, and linking pixels to points."""
