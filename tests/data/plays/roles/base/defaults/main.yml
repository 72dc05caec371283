base_default: seen
