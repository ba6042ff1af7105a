# The same environment as `make report` sets up, for conda, mamba and micromamba. Create it from this folder.
name: idlegap
channels:
  - conda-forge
dependencies:
  - python>=3.11
  - pip
  - pip:
      - -e .
