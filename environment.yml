# Python with gensim, of which PyPI has no build for Python 3.14 or later. `make` installs the rest:
#   conda env create --prefix .venv --file environment.yml
#   make run
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - gensim=4.4.0
  - pip
