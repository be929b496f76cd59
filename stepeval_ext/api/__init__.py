"""The Python API. Its public names are imported from `stepeval_ext` itself."""
