"""Write a synthetic room that no model was trained on, to the path that is given."""

import sys

import trimesh

from pipeline.datasets.synthetic.rooms import generate_room

scan, _ = generate_room(99)
trimesh.Trimesh(scan.xyz, scan.faces, vertex_colors=scan.rgb, process=False).export(sys.argv[1])
