"""The benchmark's two metrics, as modules for Hugging Face `evaluate`."""
