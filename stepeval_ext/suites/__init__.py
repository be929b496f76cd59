"""A package for each benchmark. They import `common`, and never each other."""
