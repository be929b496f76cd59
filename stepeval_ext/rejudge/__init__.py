"""`stepeval rejudge`: the stored clips of some runs under another judge, as new runs."""
