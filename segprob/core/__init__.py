"""What every model takes, is and returns."""
