"""The work behind the subcommands that are not a run or a report."""
