"""The Python API: the command line's own code, called from a script or a notebook."""
