"""Files on this computer: text, YAML, templates, manifests and downloads."""
