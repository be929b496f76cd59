"""Keys, addresses and errors of hosted services, for judges and systems alike."""
