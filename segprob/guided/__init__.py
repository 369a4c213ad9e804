"""The mixture under a learned, boundary-aware prior."""
