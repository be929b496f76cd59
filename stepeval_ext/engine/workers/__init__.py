"""Worker processes on GPUs, CPUs and Ray, which make clips, measure them and judge them."""
