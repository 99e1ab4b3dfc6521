"""`python -m pyg_tnsf`."""

from pyg_tnsf.cli import main

if __name__ == "__main__":
    main()
