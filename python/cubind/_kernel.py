"""The Jupyter kernel "Python 3 (cubind)": this environment's IPython kernel under `cubind run`."""

import sys

from cubind.__main__ import main

if __name__ == "__main__":
    main(["run", "--", sys.executable, "-m", "ipykernel_launcher", *sys.argv[1:]])
