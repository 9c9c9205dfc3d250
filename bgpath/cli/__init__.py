"""The command line. Importing it loads neither Numba nor SciPy, so that --help answers at once."""
