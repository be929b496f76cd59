"""Everything that reads run records: tables, compare, gate, the report and the leaderboard."""
