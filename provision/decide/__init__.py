"""Turn what was asked for and what is there into the one cluster to aim at."""
