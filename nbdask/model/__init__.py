"""The model directory: its manifest, migrations and file codecs."""
