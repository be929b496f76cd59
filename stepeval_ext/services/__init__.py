"""What judges, systems and measures share: vendors' clients, prices and local models."""
