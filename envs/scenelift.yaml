# What the jobs import, for `snakemake --sdm conda`. A test keeps it equal to pyproject.toml.
channels:
  - conda-forge
dependencies:
  - conda-forge::python=3.12
  - conda-forge::pip
  - pip:
      - av>=14
      - filelock>=3.13
      - huggingface_hub>=0.30
      - jinja2>=3.1
      - lz4>=4.3
      - matplotlib>=3.8
      - numba>=0.61
      - numpy>=2.0
      - pillow>=10.3
      - pyarrow>=17
      - pydantic>=2.9
      - pydeck>=0.9.4,<0.10
      - pypcd4>=1.4
      - pyyaml>=6
      - safetensors>=0.4
      - scipy>=1.13
      - tensorboard>=2.17
      - timm>=1.0.15
      - tokenizers>=1
      - torch>=2.11
      - tqdm>=4.66
      - trimesh>=4.5
      - zarr>=3.1
