"""The types, errors and general settings that every layer shares. No module here opens a file."""
