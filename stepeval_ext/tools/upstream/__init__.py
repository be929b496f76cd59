"""Replacements for the Step-Audio-Edit benchmark's judging and scoring scripts."""
