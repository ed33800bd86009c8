"""The steps that commands share: input discovery, checks, training, gates and publishing."""
