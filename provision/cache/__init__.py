"""Downloads on this computer: kept by digest in its cache, or in a bundle."""
