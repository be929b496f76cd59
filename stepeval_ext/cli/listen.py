"""`stepeval listen`: making, serving and scoring a blind listening test."""

import typer

app = typer.Typer(
    help="Make, serve and score a blind listening test.",
    add_completion=False,
    rich_markup_mode=None,
)
