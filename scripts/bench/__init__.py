"""Speed benchmarks: ``make bench``, or ``make bench PARTS="em models"`` for some of them."""
