"""Reading and writing: audio, rows, files and the console."""
