# For conda, mamba and micromamba. Create it from this folder. pip adds idlegap and its smaller dependencies.
name: idlegap
channels:
  - conda-forge
dependencies:
  - python>=3.11
  - jupyterlab>=4.3
  - ipywidgets>=8.1
  - pandas>=2.2
  - pymysql>=1.2
  - elasticsearch>=9.1,<10
  - papermill>=2.6
  - pip
  - pip:
      - matplotlib>=3.9  # from pip, because conda's package also installs Qt, which idlegap does not use
      - -e .
