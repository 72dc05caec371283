listen_on: 80
over_default: default
only_default: default
