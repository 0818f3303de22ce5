name: pantk
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  # conda-forge lags behind the releases that pyproject.toml requires, so pip installs those.
  - pip:
      - -e .[distributed,explore,geo,hdf5,itk,nrrd]
      - jupyterlab>=4.7.1
