from_host: own
