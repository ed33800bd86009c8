"""The release of nbdask."""

VERSION = "0.2.0"
