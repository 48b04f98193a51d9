# From this folder: `conda env create -f environment.yml`, then `conda activate hzlib`.
name: hzlib
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python >=3.11,<3.13
  - pip
  - pip:
      - --editable .
