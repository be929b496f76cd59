"""`stepeval listen`: making, serving and scoring a blind listening test."""

import typer

from stepeval_ext.cli import listen_make, listen_score, listen_serve

app = typer.Typer(
    help="Make, serve and score a blind listening test.",
    add_completion=False,
    rich_markup_mode=None,
)
app.command()(listen_make.make)
app.command()(listen_serve.serve)
app.command()(listen_score.score)
