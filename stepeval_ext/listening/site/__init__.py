"""The blind site of a listening test: its audio, its data and its page."""
