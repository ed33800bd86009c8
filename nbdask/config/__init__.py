"""The options: their declarations, validators and TOML files."""
