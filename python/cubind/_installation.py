"""The package's folder is an installation, with bin/, lib/ and include/."""

import os

ROOT = os.path.dirname(os.path.abspath(__file__))
