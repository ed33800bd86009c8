"""What the tests share: the command runner, sample data, oracles and servers."""
