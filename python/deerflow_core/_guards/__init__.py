"""One folder for each guard. Guards do not import each other."""
