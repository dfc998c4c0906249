"""The environment, the YAML file and its expressions."""
