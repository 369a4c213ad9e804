"""The BSDS and SEISM measures, and scores of uncertainty."""
